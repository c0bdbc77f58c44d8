"""Control flow that depends on tensors: tracing regions, and carrying Python values across their boundaries."""
