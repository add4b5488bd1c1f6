"""The actor-critic's equations in plain NumPy integers: a tick at a time, with no lanes, slots or skew."""

import numpy as np

from spikeloom.rules.actor_critic import ActorSettings

ONE = 1 << 16
CELL_THRESHOLD = 1 << 14
CRITIC_THRESHOLD = 1 << 17


def register(value):
    return np.clip(value, -(1 << 23), (1 << 23) - 1)


def row(value):
    return np.clip(value, -(1 << 17), (1 << 17) - 1)


def nearest(product):
    return product + ONE // 2 >> 16


def xorshift(state):
    state ^= state << 13 & 0xFFFFFFFF
    state ^= state >> 17
    return state ^ state << 5 & 0xFFFFFFFF


class Noise:
    def __init__(self, state):
        self.state = state

    def draw(self, reach):
        self.state = (self.state * 69_069 + (1 << 23)) % (1 << 24) - (1 << 23)
        return self.state * round(reach / 128) >> 16


class Oracle:
    """Row 0 of the weights is the critic's. The actors follow, group by group."""

    def __init__(self, rule, shape, discount, tensors):
        self.rule, self.shape, self.discount = rule, shape, discount
        self.acts = isinstance(rule, ActorSettings)
        self.weights = np.vstack([tensors[name] for name in ("critic", "actors") if name in tensors])

    def tensors(self):
        return {"critic": self.weights[0]} | ({"actors": self.weights[1:]} if self.acts else {})

    def start(self, rng, episode, *, learning):
        rule, shape = self.rule, self.shape
        self.learning = learning
        self.rounding_seed = int(rng.integers(1, 1 << 31)) * rule.stochastic_rounding
        seeds = rng.integers(-(1 << 23), 1 << 23, 1 + shape.groups) | 1
        self.residues, self.noise = Noise(seeds[0]), Noise(seeds[1:])
        self.phase = CELL_THRESHOLD - 1 - rng.integers(CELL_THRESHOLD, size=shape.cells)
        rates = [rule.critic_rate] + ([rule.actor_rate] * shape.groups * shape.rivals if self.acts else [])
        slowing = 1 + episode / (rule.rates_halve_after or np.inf)
        self.rates = np.array([round(3072 * (rate / slowing)) for rate in rates])
        self.critics = np.zeros(2, int)  # potentials of the critic and the reference
        self.actors = np.zeros((shape.groups, shape.rivals), int)
        self.previous_spikes = np.zeros(len(self.weights), int)
        self.traces, self.previous_value = np.zeros_like(self.weights), 0
        if self.acts:
            self.slow_reach = rule.slow_noise / (1 + episode / (rule.noise_halves_after or np.inf))
            self.slow = self.actor_noise(self.slow_reach)

    def actor_noise(self, reach):
        noise = np.zeros_like(self.actors)
        for rival in range(1 if self.shape.paired else self.shape.rivals):
            noise[:, rival] = self.noise.draw(reach)
        return noise

    def step(self, drives, reward):
        """`drives` is [tick, cell]. Returns the value, the TD error and each actor's spikes."""
        rule, ticks = self.rule, self.rule.frame_ticks
        drives = (drives / 4).astype(int)
        if self.acts:
            redrawn = self.noise.draw(ONE / 2) < round((rule.slow_redraw - 0.5) * ONE)
            self.slow = np.where(redrawn[:, None], self.actor_noise(self.slow_reach), self.slow)
        counts, tally, value = np.zeros_like(self.weights), 0, rule.value_offset
        for n in range(ticks):
            x = self.spike_cells(drives[n])
            currents = self.weights @ x
            self.critics += [currents[0], rule.critic_weight * rule.reference * x.sum()]
            self.critics = register(self.critics - CRITIC_THRESHOLD) + CRITIC_THRESHOLD
            fired = (self.critics >= CRITIC_THRESHOLD).astype(int)
            self.critics -= CRITIC_THRESHOLD * fired
            tap = ONE // ticks if rule.filter == "box" else min(n + 1, ticks - 1 - n) * 4 * ONE // ticks**2
            value += tap * (fired[0] - fired[1])
            y = np.append(fired[0], self.compete(currents[1:])) if self.acts else fired[:1]
            counts += np.outer(y - self.previous_spikes, x) * (-1 if rule.swap_slots else 1)
            self.previous_spikes, tally = y, tally + y
        return value, self.learn(value, reward, counts, drives[0]), tally[1:].tolist()

    def finish(self, reward):
        nothing = np.zeros_like(self.weights)
        return 0, self.learn(0, reward, nothing, nothing[0]), [0] * (len(nothing) - 1)

    def spike_cells(self, drives):
        self.phase += drives
        x = self.phase >= CELL_THRESHOLD
        random = CELL_THRESHOLD // 4 - self.residues.draw(CELL_THRESHOLD / 4)
        residue = {"keep": self.phase - CELL_THRESHOLD, "zero": 0, "random": random}[self.rule.residue]
        self.phase = np.where(x, residue, self.phase)
        return x.astype(int)

    def compete(self, currents):
        self.actors += currents.reshape(self.actors.shape)
        scores = self.actors + self.actor_noise(self.rule.white_noise) + self.slow
        y = np.zeros_like(self.actors)
        for group in np.flatnonzero(self.actors.max(axis=1) >= self.rule.actor_threshold):
            y[group, np.flatnonzero(scores[group] == scores[group].max())[-1]] = 1
            self.actors[group] = 0
        return y.ravel()

    def learn(self, value, reward, counts, drives):
        rule, shape = self.rule, self.shape
        error = (round(self.discount * ONE) * value >> 16) + reward - self.previous_value
        error, self.previous_value = int(np.clip(error, -131_071, 131_071)), value
        if not self.learning:
            return error
        self.rounding_seed = draw = xorshift(self.rounding_seed)
        dither = []
        for _ in range(1 + shape.rivals):
            draw = xorshift(draw)
            dither.append(draw % ONE ^ ONE // 2)
        dither = np.array(dither[:1] + dither[1:] * shape.groups)[:, None]
        octaves_down = 16 - np.log2(self.weights).astype(int)
        gain = register(register(nearest(self.rates * error))[:, None] << octaves_down)
        self.weights = np.clip(self.weights + (gain * self.traces + dither >> 16), 4096, 131_071)
        keep = np.full((len(self.weights), 1), round(rule.critic_trace * ONE))
        if self.acts:
            pull = drives * rule.actor_decay * rule.frame_ticks // CELL_THRESHOLD
            self.weights[1:] += nearest((rule.actor_weight - self.weights[1:]) * pull)
            keep[1:] = round(rule.actor_trace * ONE)
        self.traces = row(nearest(self.traces * keep) + 512 * counts)
        return error
