"""Training steps and derivative-heavy losses, as their authors write them."""

import collections
import math

from authors.harness import data, ints, mlp, with_gradients

import jitgraph as paddle
from jitgraph import nn

F = nn.functional


def run(step, *layers, steps=4):
    return [step(data(4, 3, seed=seed)) for seed in range(steps)], [layer.parameters() for layer in layers]


def gradient_accumulation(jit):
    net, state = mlp(3, 4, 1), {"step": 0}
    optimizer = paddle.optimizer.Adam(0.05, parameters=net.parameters())

    def step(x):
        loss = net(x).square().mean() / 2
        loss.backward()
        state["step"] += 1
        if state["step"] % 2 == 0:
            optimizer.step()
            optimizer.clear_grad()
        return loss

    return run(jit(step), net, steps=7), state


def skip_the_step_on_a_bad_loss(jit):
    net = mlp(3, 4, 1)
    optimizer = paddle.optimizer.Momentum(0.1, parameters=net.parameters())

    def step(x):
        loss = (net(x) * paddle.log(x[0, 0])).mean()
        optimizer.clear_grad()
        if paddle.isfinite(loss):
            loss.backward()
            optimizer.step()
        return loss

    return run(jit(step), net, steps=6)


def gan_with_two_optimizers(jit):
    generator, critic = mlp(2, 4, 3), mlp(3, 4, 1)
    g_opt, c_opt = (paddle.optimizer.RMSProp(0.01, parameters=net.parameters()) for net in (generator, critic))

    def step(real):
        fake = generator(paddle.randn([real.shape[0], 2]))
        critic_loss = F.softplus(critic(fake.detach())).mean() + F.softplus(-critic(real)).mean()
        c_opt.clear_grad()
        critic_loss.backward()
        c_opt.step()
        generator_loss = -critic(fake).mean()
        g_opt.clear_grad()
        generator_loss.backward()
        g_opt.step()
        return critic_loss, generator_loss

    return run(jit(step), generator, critic)


def exponential_moving_average_of_weights(jit):
    net, target = mlp(3, 2), mlp(3, 2)
    optimizer = paddle.optimizer.SGD(0.1, net.parameters())

    def step(x):
        with paddle.no_grad():
            goal = target(x.flip(0))
        optimizer.minimize(loss := F.smooth_l1_loss(net(x), goal))
        optimizer.clear_grad()
        for slow, fast in zip(target.parameters(), net.parameters()):
            slow.set_value(0.9 * slow + 0.1 * fast)
        return loss

    return run(jit(step), net, target)


def manual_clipping_and_update(jit):
    net = mlp(3, 4, 1)

    def step(x):
        net(x).square().sum().backward()
        norm = paddle.sqrt(sum(p.grad.square().sum() for p in net.parameters() if p.grad is not None))
        with paddle.no_grad():
            for p in net.parameters():
                if norm > 1.0:
                    p.grad.scale_(1.0 / norm)
                p.subtract_(0.1 * p.grad)
        net.clear_gradients()
        return norm

    return run(jit(step), net)


def sharpness_aware_minimisation(jit):
    net = mlp(3, 4, 1)
    optimizer = paddle.optimizer.AdamW(0.01, parameters=net.parameters())

    def step(x):
        nudges = [0.05 * g for g in paddle.grad(net(x).square().mean(), net.parameters())]
        with paddle.no_grad():
            for p, nudge in zip(net.parameters(), nudges):
                p.add_(nudge)
        loss = net(x).square().mean()
        loss.backward()
        with paddle.no_grad():
            for p, nudge in zip(net.parameters(), nudges):
                p.subtract_(nudge)
        optimizer.step()
        optimizer.clear_grad()
        return loss

    return run(jit(step), net)


def several_steps_in_one_call(jit):
    net = mlp(3, 4, 1)
    optimizer = paddle.optimizer.Adam(0.01, parameters=net.parameters())

    def fit(x, epochs):
        losses = []
        for _ in range(epochs):
            loss = (net(x) - 1).square().mean()
            loss.backward()
            optimizer.step()
            optimizer.clear_grad()
            losses.append(loss.detach())
        return paddle.stack(losses)

    f = jit(fit)
    return f(data(4, 3), 2), f(data(4, 3), 20), f(data(4, 3), ints(3)), net.parameters()


def scheduler_stepped_inside(jit):
    net = mlp(3, 1)
    schedule = paddle.optimizer.lr.LinearWarmup(paddle.optimizer.lr.CosineAnnealingDecay(0.1, 10), 3, 0.0, 0.1)
    optimizer = paddle.optimizer.SGD(schedule, net.parameters())

    def step(x):
        net(x).abs().mean().backward()
        optimizer.step()
        optimizer.clear_grad()
        schedule.step()
        return optimizer.get_lr()

    return run(jit(step), net, steps=12)


def running_meters_in_a_defaultdict(jit):
    net, meters = mlp(3, 2), collections.defaultdict(float)

    def evaluate(x):
        for name, value in {"mean": net(x).mean(), "top": net(x).max()}.items():
            meters[name] += value.detach()
        meters["count"] += len(x)

    return run(jit(evaluate)), dict(meters)


def keep_the_best_weights(jit):
    class Trainer:
        def __init__(self):
            self.net, self.best, self.stale = mlp(3, 1), math.inf, 0
            self.saved = self.net[0].weight.detach().clone()
            self.optimizer = paddle.optimizer.SGD(0.5, self.net.parameters())

        def step(self, x):
            loss = self.net(x).square().mean()
            if loss < self.best:
                self.best, self.stale, self.saved = loss.detach(), 0, self.net[0].weight.detach().clone()
            else:
                self.stale += 1
            loss.backward()
            self.optimizer.step()
            self.optimizer.clear_grad()
            return self.stale > 1

    trainer = Trainer()
    return run(jit(trainer.step), steps=7), trainer.best, trainer.stale, trainer.saved


def projected_gradient_attack(jit):
    net = mlp(3, 4, 2)

    def attack(x, labels, steps):
        delta = paddle.zeros_like(x)
        for _ in range(steps):
            delta.stop_gradient = False
            (g,) = paddle.grad(F.cross_entropy(net(x + delta), labels), delta)
            delta = (delta + 0.05 * g.sign()).clip(-0.1, 0.1).detach()
        return x + delta

    f = jit(attack)
    return [f(data(2, 3), ints([0, 1]), n) for n in (2, ints(3))]


def variational_autoencoder(jit):
    encoder, decoder = mlp(3, 4), mlp(2, 3)

    def elbo(x, beta):
        mean, log_std = encoder(x).chunk(2, axis=-1)
        posterior = paddle.distribution.Normal(mean, log_std.exp())
        kl = posterior.kl_divergence(paddle.distribution.Normal(paddle.zeros_like(mean), paddle.ones_like(mean)))
        return F.mse_loss(decoder(posterior.rsample()), x) + beta * kl.sum(-1).mean()

    f = jit(elbo)
    return [with_gradients(f(data(4, 3), min(1.0, epoch / 3)), encoder, decoder) for epoch in range(5)]


def ppo_loss_with_statistics(jit):
    policy, Stats = mlp(3, 4, 3), collections.namedtuple("Stats", "entropy clipped")

    def loss(obs, actions, old, advantages):
        logs = F.log_softmax(policy(obs))
        ratio = (paddle.take_along_axis(logs, actions[:, None], 1).squeeze(1) - old).exp()
        if len(advantages) > 1:
            advantages = (advantages - advantages.mean()) / (advantages.std() + 1e-8)
        value = -paddle.minimum(ratio * advantages, ratio.clip(0.8, 1.2) * advantages).mean()
        return value, Stats(-(logs.exp() * logs).sum(-1).mean(), ((ratio - 1).abs() > 0.2).astype("float32").mean())

    f, results = jit(loss), []
    for n in 4, 1, 3, 5:
        value, stats = f(data(n, 3), ints([0, 2, 1, 1, 0][:n]), data(n) - 1, data(n, seed=2))
        results.append([with_gradients(value, policy), stats._asdict()])
    return results


def navier_stokes_stream_function(jit):
    net = mlp(3, 6, 2)

    def residual(x, y, t):
        def d(u, *variables):
            for variable in variables:
                u = paddle.grad(u, variable, create_graph=True)[0]
            return u

        psi, p = net(paddle.concat([x, y, t], 1)).split(2, axis=1)
        u, v = d(psi, y), -d(psi, x)
        return d(u, t) + u * d(u, x) + v * d(u, y) + d(p, x) - 0.01 * (d(u, x, x) + d(u, y, y))

    return with_gradients(jit(residual)(*(data(5, 1, seed=s, grad=True) for s in range(3))), net)


def continuous_flow_with_an_exact_trace(jit):
    net = mlp(2, 5, 2)

    def log_density(z, steps):
        change = paddle.zeros([z.shape[0]])
        for _ in range(steps):
            dz = net(z)
            for i in range(z.shape[1]):
                change -= 0.2 * paddle.grad(dz[:, i].sum(), z, create_graph=True)[0][:, i]
            z = z + 0.2 * dz
        return change - 0.5 * z.square().sum(1)

    f = jit(log_density)
    return [with_gradients(f(data(3, 2, grad=True), n), net) for n in (2, ints(3))]


def lagrangian_network(jit):
    net = mlp(4, 6, 1, activation=nn.Softplus)

    def acceleration(state):
        energy = net(state).sum() + state[2:].square().sum()
        hessian = paddle.autograd.hessian(energy, state)[:]
        (slope,) = paddle.grad(energy, state, create_graph=True)
        return paddle.linalg.solve(hessian[2:, 2:], slope[:2] - hessian[2:, :2] @ state[2:])

    return with_gradients(jit(acceleration)(data(4, grad=True)), net)


def forces_with_a_cutoff_neighbour_list(jit):
    pair = mlp(1, 4, 1)

    def forces(positions):
        near = (positions[:, None] - positions[None]).detach().square().sum(-1) < 1.5
        i, j = paddle.nonzero(paddle.triu(near.astype("int32"), 1)).T
        r = (positions[i] - positions[j]).norm(axis=1, keepdim=True)
        per_atom = paddle.index_add(paddle.zeros([len(positions), 1]), i, 0, pair(r))
        return -paddle.grad(per_atom.sum(), positions, create_graph=True)[0]

    f = jit(forces)
    return [with_gradients(f(data(n, 3, seed=n, grad=True)), pair) for n in (5, 6, 7)]


def power_iteration_on_the_hessian(jit):
    def sharpness(w, x):
        (g,) = paddle.grad(paddle.tanh(x @ w).square().sum(), w, create_graph=True)
        v, value, previous = paddle.ones_like(w), paddle.zeros([]), paddle.ones([])
        while (value - previous).abs() > 1e-3:
            (hv,) = paddle.grad(g, w, v, retain_graph=True)
            value, previous, v = hv.norm(), value, hv / hv.norm()
        return value

    return jit(sharpness)(data(3, grad=True, dtype="float64"), data(5, 3, seed=1, dtype="float64"))


def gradient_reversal_with_a_changing_weight(jit):
    class Reverse(paddle.autograd.PyLayer):
        @staticmethod
        def forward(ctx, x, weight):
            ctx.weight = weight
            return x.clone()

        @staticmethod
        def backward(ctx, g):
            return -ctx.weight * g

    features, domain = mlp(3, 3), mlp(3, 1)
    f = jit(lambda x, weight: domain(Reverse.apply(features(x), weight)))
    return [with_gradients(f(data(2, 3), weight), features) for weight in (0.1, 0.2, 0.3, 0.4)]


def grad_cam_through_retained_gradients(jit):
    body, head = nn.Conv2D(1, 2, 3), nn.Linear(8, 3)

    def saliency(image):
        maps = F.relu(body(image))
        maps.retain_grads()
        head(maps.flatten(1)).max().backward()
        return F.relu((maps.grad.mean([2, 3], keepdim=True) * maps).sum(1)).detach()

    f = jit(saliency)
    return [f(data(1, 1, 4, 4, seed=seed)) for seed in (0, 1)], body.weight.grad


def logging_the_loss_as_a_float(jit):
    net, log = mlp(3, 1), []
    optimizer = paddle.optimizer.Adam(0.1, parameters=net.parameters())

    def step(x):
        loss = net(x).square().mean()
        loss.backward()
        optimizer.step()
        log.append({"step": len(log), "loss": loss.item()})
        optimizer.clear_grad()

    return run(jit(step), net), log
