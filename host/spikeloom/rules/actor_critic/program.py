"""The actor-critic as a program for the engine. A frame runs its ticks, and then finds

    V     = the critic's filtered spikes - the reference's + an offset
    delta = reward + discount V - the previous V

which modulates the STDP of every synapse.
"""

from collections.abc import Iterator
from contextlib import contextmanager

from spikeloom import lang
from spikeloom.lang import ONE, Array, Number, Scalar, Vector, branch, each, loop, phase, read, rounded, where

from .neurons import CELL_THRESHOLD, Actor, Critic, Neuron, Noise, compete, spike_cells
from .placement import Placement
from .settings import MOST_REWARD, ActorSettings, CriticSettings
from .synapses import COINCIDENCE, Synapses


class Tracer:
    """Traces the entries `start`, which begins an episode, and `step`, which runs a frame."""

    def __init__(self, rule: CriticSettings, place: Placement, discount: float) -> None:
        self.rule, self.place, self.discount = rule, place, discount
        shape, tiles, lanes = place.shape, place.tiles, place.lanes
        self.groups = [
            lang.lane(g, shape.groups) if shape.groups > 1 else lang.Mask() for g in range(shape.groups)
        ]
        self.drives, self.headrooms = Array(place.size), Array(place.size)
        self.slot_drives, self.slot_headrooms = Array(tiles * lanes), Array(tiles * lanes)
        self.noise, self.residues = Noise(), Noise()  # a sequence for each group; one for all
        self.learning, self.rounding_seed, self.slow_reach = Scalar(), Scalar(), Scalar()
        self.rates = Scalar(), Scalar()  # the critic's and the actors'
        self.value, self.previous_value = Vector(), Vector()
        self.synapses: list[Synapses] = []

        self.critics = [Critic(tiles, lanes) for _ in range(1 + rule.reference)]
        weights = Array(shape.cells, name="critic", layout=place.cell_layout())
        self._connect(self.critics[0], weights, 0, rule.critic_trace, "traces" if shape.probed else None)
        if rule.reference:
            with where(self.groups[0]):
                self.critics[1].weights[0][each(tiles)] = rule.critic_weight
        self.actors: list[Actor] = []
        if isinstance(rule, ActorSettings):
            weights = Array((shape.actors, shape.cells), name="actors", layout=place.actor_layout())
            for rival in range(shape.rivals):
                self.actors.append(Actor(rule.actor_threshold, self.groups, tiles, lanes))
                self._connect(self.actors[rival], weights, rival, rule.actor_trace)
        self.noisy = self.actors[:1] if shape.paired else self.actors

        with lang.entry("start"), phase("episode start"):
            self._start()
        with lang.entry("step"):
            self._step()

    def _connect(
        self, neuron: Neuron, weights: Array, row: int, keep: float, name: str | None = None
    ) -> None:
        traces = Array(self.place.shape.cells, name=name, layout=self.place.cell_layout())
        self.synapses.append(Synapses(neuron, weights, row, traces, Array(self.slot_drives.shape), keep))

    def _start(self) -> None:
        for scalar in self.learning, *self.rates, self.slow_reach, self.rounding_seed:
            scalar.set(read())
        self.residues.state.set(read())
        for group in self.groups:
            with where(group):
                self.noise.state.set(read())
        self.headrooms.scatter(lang.input_words(self.place.size))
        for neuron in *self.critics, *self.actors:
            neuron.rest()
        for actor in self.noisy:
            actor.slow_noise.set(self.noise.draw(self.slow_reach))
        for synapses in self.synapses:
            synapses.traces.clear()
        self.previous_value.set(0)

    def _step(self) -> None:
        with phase("drives"):
            reward, terminal = read(), read()
            _receive(self.drives)
            self._fill_slots()
        self.value.set(0)
        with phase("frame"), branch(terminal == 0):
            self._redraw_slow_noise()
            self._run_ticks()
            self.value += self.rule.value_offset
        with phase("learning"):
            error = self.value * self.discount + reward - self.previous_value
            error = lang.clip(error, -MOST_REWARD, MOST_REWARD)
            self.previous_value.set(self.value)
            lang.send(self.value.at(0))
            lang.send(error.at(0))
            for group in range(len(self.groups)):
                for actor in self.actors:
                    lang.send(actor.tally.at(group))
            self._learn(error)

    def _fill_slots(self) -> None:
        self.slot_drives.clear()
        for synapses in self.synapses:
            synapses.counts.clear()
        for actor in self.actors:
            actor.tally.set(0)
        with self._each_tile() as (stored, tile):
            driven = self.drives[stored] > 0
            with where(driven):
                self.slot_drives[tile] = self.drives[stored]
                self.slot_headrooms[tile] = self.headrooms[stored]
            for synapses in self.synapses:
                synapses.fill_slots(stored, tile, driven, self.groups)

    def _redraw_slow_noise(self) -> None:
        if isinstance(self.rule, ActorSettings):
            redrawn = self.noise.draw(ONE / 2) < round((self.rule.slow_redraw - 0.5) * ONE)
            for actor in self.noisy:
                slow_noise = self.noise.draw(self.slow_reach)
                with where(redrawn):
                    actor.slow_noise.set(slow_noise)

    def _run_ticks(self) -> None:
        """The cells run a tick ahead of the neurons, so that the sums arrive while the neurons work."""
        ticks = self.rule.frame_ticks
        single = self.place.tiles == 1  # then the cells fit in registers, whose results are ready sooner
        headrooms = [Vector(self.slot_headrooms[0])] if single else list(self.slot_headrooms)
        latest = [Vector()] if single else list(Array(self.slot_drives.shape))
        for spikes in latest:
            spikes.set(0)
        edge_tap, slope = (ONE // ticks, 0) if self.rule.filter == "box" else (0, 4 * ONE // ticks**2)
        tap, rise = Scalar(edge_tap), Scalar(slope)

        self._sense(headrooms, latest)
        with loop(2) as half:  # the filter's taps rise and then fall
            with loop(ticks // 2 - half):
                tap += rise
                self._respond(tap)
                self._sense(headrooms, latest)
            rise.set(-rise)
        self._respond(edge_tap)
        for tile, spikes in enumerate(latest):
            self._count(tile, Vector(spikes))
        if single:
            self.slot_headrooms[0] = headrooms[0]

    def _sense(self, headrooms: list, latest: list) -> None:
        rule, unit = self.rule, (-COINCIDENCE if self.rule.swap_slots else COINCIDENCE) / ONE
        with phase("place cells"):
            if self.place.shape.moving:
                _receive(self.slot_drives)
            noise = Vector(self.residues.draw(CELL_THRESHOLD / 4)) if rule.residue == "random" else None
            cells = zip(headrooms, self.slot_drives, strict=True)
            spikes = [spike_cells(headroom, drive, rule.residue, noise) for headroom, drive in cells]
        with phase("sums"):
            for neuron in *self.critics, *self.actors:
                neuron.listen(spikes)
        with phase("counts"):
            for tile, spike in enumerate(spikes):
                self._count(tile, spike * -unit + latest[tile])
                latest[tile].set(spike * unit)

    def _count(self, tile: int, drop: Vector) -> None:
        for synapses in self.synapses:
            synapses.count(tile, drop)

    def _respond(self, tap: Number | int) -> None:
        with phase("critic"):
            for critic in self.critics:
                critic.fire()
                with where(critic.spiked):
                    self.value += tap if critic is self.critics[0] else -tap
        if isinstance(self.rule, ActorSettings):
            with phase("actors"):
                compete(self.actors, self.noisy, self.noise, self.rule)

    def _learn(self, error: Vector) -> None:
        rule = self.rule
        gains = [rounded(Vector(rate) * error) for rate in self.rates]
        self.rounding_seed.set(lang.mix(self.rounding_seed))
        with self._each_tile() as (stored, tile):
            driven = self.drives[stored] > 0
            with where(driven):
                self.headrooms[stored] = self.slot_headrooms[tile]
            with branch(self.learning != 0):
                lang.seed_rounding(
                    self.rounding_seed
                )  # alike for every tile, so that the layout changes nothing
                # All are read before any is written, since a read after a write to one array must wait.
                weights = [Vector(synapses.weight(stored)) for synapses in self.synapses]
                for synapses, weight in zip(self.synapses, weights, strict=True):
                    is_actor = synapses.neuron in self.actors
                    weight = synapses.moved(weight, stored, gains[is_actor])
                    if is_actor and isinstance(rule, ActorSettings) and rule.actor_decay:
                        pull = self.drives[stored] * (rule.actor_decay * rule.frame_ticks / CELL_THRESHOLD)
                        weight = rounded((rule.actor_weight - weight) * pull + weight)
                    synapses.weight(stored).set(weight)
                    synapses.remember(stored, tile, driven)

    @contextmanager
    def _each_tile(self) -> Iterator[tuple[Number, Number | int]]:
        """Each tile of the banks, with the tile of slots that it belongs to."""
        with loop(self.place.banks) as bank:
            if self.place.tiles == 1:
                yield bank, 0
            else:
                with loop(self.place.tiles) as tile:
                    yield Scalar(bank * self.place.tiles + tile), tile


def _receive(drives: Array) -> None:
    drives.clear()
    drives.scatter(lang.input_events(drives.shape[0]))
