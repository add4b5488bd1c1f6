"""Trains 784-256-10 for 4 steps in snnTorch. Run by tools.figures.speed.

Usage: python snntorch_peer.py MNIST.npz BATCH IMAGES. Prints images a second and the accuracy reached.
As in our own recipe, the pictures are jittered and the rate falls in a line to 0.
"""

import random
import sys
import time

import numpy as np
import snntorch
import torch

STEPS, JITTER = 4, 0.5


class Network(torch.nn.Module):
    """As ours, but pixels are steady currents: in snnTorch that is quicker, and learns better."""

    def __init__(self) -> None:
        super().__init__()
        self.hidden, self.output = torch.nn.Linear(784, 256), torch.nn.Linear(256, 10)
        self.neurons = snntorch.Leaky(beta=0.95)

    def forward(self, pictures: torch.Tensor) -> torch.Tensor:
        current = self.hidden(pictures)
        potential, counts = self.neurons.reset_mem(), torch.zeros(())
        for _ in range(STEPS):
            spikes, potential = self.neurons(current, potential)
            counts = counts + spikes
        return self.output(counts)


def main(path: str, batch: int, images: int) -> None:
    torch.manual_seed(0)
    random.seed(0)
    data = np.load(path)
    x, x_test = (torch.from_numpy(data[key]).reshape(-1, 784) / 255 for key in ("x_train", "x_test"))
    y, y_test = (torch.from_numpy(data[key]).long() for key in ("y_train", "y_test"))
    network = Network()
    optimiser = torch.optim.Adam(network.parameters(), 2e-3 * (batch / 128) ** 0.5, fused=True)
    schedule = torch.optim.lr_scheduler.LinearLR(optimiser, 1, 0, -(-images // batch))
    order = torch.cat([torch.randperm(len(x)) for _ in range(-(-images // len(x)))])[:images]
    began = time.perf_counter()
    for chosen in order.split(batch):
        pictures = x[chosen]
        for part in pictures.tensor_split(min(batch, 4)):  # a few moves a batch cost next to nothing
            if random.random() < JITTER:
                part[:] = part.roll(28 * random.randint(-1, 1) + random.randint(-1, 1), 1)
        optimiser.zero_grad()
        torch.nn.functional.cross_entropy(network(pictures), y[chosen]).backward()
        optimiser.step()
        schedule.step()
    seconds = time.perf_counter() - began
    with torch.no_grad():
        print(images / seconds, (network(x_test).argmax(1) == y_test).float().mean().item())


if __name__ == "__main__":
    main(sys.argv[1], int(sys.argv[2]), int(sys.argv[3]))
