"""A CNN on scikit-learn's handwritten digits, with a DataLoader, and a checkpoint that training resumes from."""

import argparse
import tempfile
from pathlib import Path

from sklearn.datasets import load_digits
from sklearn.model_selection import train_test_split
from tqdm import trange

import jitgraph as jg
from jitgraph import nn


def make_model():
    def stage(inputs, outputs):
        return nn.Conv2D(inputs, outputs, 3, padding=1), nn.BatchNorm2D(outputs), nn.ReLU(), nn.MaxPool2D(2)

    return nn.Sequential(*stage(1, 16), *stage(16, 32), nn.Flatten(), nn.Dropout(0.2), nn.Linear(128, 10))


def train(loader, epochs, checkpoint):
    """Train a new model up to `epochs`, from the checkpoint if there is one."""
    model = make_model()
    optimizer = jg.optimizer.AdamW(3e-3, parameters=model.parameters())
    done = 0
    if checkpoint.exists():
        saved = jg.load(checkpoint)
        model.set_state_dict(saved["model"])
        optimizer.set_state_dict(saved["optimizer"])
        done = saved["epochs"]

    # The last batch is smaller; a free dimension lets one program serve both sizes.
    specs = [jg.static.InputSpec([None, 1, 8, 8], "float32"), jg.static.InputSpec([None], "int64")]

    @jg.to_static(input_spec=specs, full_graph=True)
    def step(images, labels):
        nn.functional.cross_entropy(model(images), labels).backward()
        optimizer.step()
        optimizer.clear_grad()

    for epoch in trange(done, epochs, desc=f"epochs {done + 1} to {epochs}"):
        for images, labels in loader:
            step(images, labels)
        jg.save({"model": model.state_dict(), "optimizer": optimizer.state_dict(), "epochs": epoch + 1}, checkpoint)
    return model


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--epochs", type=int, default=30)
    parser.add_argument("--min-accuracy", type=float, default=0.98)
    args = parser.parse_args()

    jg.seed(0)
    digits = load_digits()
    arrays = (digits.images[:, None] / 16).astype("float32"), digits.target.astype("int64")
    train_images, test_images, train_labels, test_labels = map(jg.to_tensor, train_test_split(*arrays, random_state=0))
    loader = jg.io.DataLoader(jg.io.TensorDataset([train_images, train_labels]), batch_size=64, shuffle=True)

    with tempfile.TemporaryDirectory() as folder:
        checkpoint = Path(folder, "digits.pdparams")
        train(loader, args.epochs // 2, checkpoint)  # as if it had been interrupted here
        model = train(loader, args.epochs, checkpoint)

    model.eval()
    accuracy = (model(test_images).argmax(axis=1) == test_labels).astype("float32").mean().item()
    print(f"accuracy on {len(test_labels)} held-out digits: {accuracy:.3f}")
    assert accuracy >= args.min_accuracy


if __name__ == "__main__":
    main()
