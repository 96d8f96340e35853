// A flat map's scenario, step for step as maps/engine.py and maps/stepping.py run it.
// The tests compare the two for every rule, transfer function and preset that Python knows.

const { rounding, returned, nearlyReturned, exploded } = data.map.limits;
const beyond = (x, threshold) => (Math.abs(x) > threshold ? Math.sign(x) : 0);

const TRANSFERS = {
  logistic: (x) => 1 / (1 + Math.exp(-x)),
  tanh: (x) => 2 / (1 + Math.exp(-2 * x)) - 1,
  bipolar: (x) => 2 / (1 + Math.exp(-x)) - 1,
  bivalent: (x) => Math.max(beyond(x, rounding), 0),
  trivalent: (x) => beyond(x, 0.5 - rounding),
  sign: (x) => beyond(x, rounding),
  linear: (x) => Math.min(Math.max(x, -1), 1),
  identity: (x) => x,
};

// An input is the weighted sum of what the sources send, plus `memory` times the concept's own.
const RULES = {
  kosko: { memory: 0, sent: (state) => state },
  modified: { memory: 1, sent: (state) => state },
  rescaled: { memory: 1, sent: (state) => 2 * state - 1 },
};

/** A copy of the map that runs as another tool does, or with one rule or transfer throughout. */
function withInference(map, { preset, rule, transfer }) {
  const tool = map.presets[preset];
  // The earlier states of a map of higher order only copy, whatever is chosen.
  const throughout = (name, own) => own.map((each, at) => (name && at < map.measured ? name : each));
  return {
    ...map,
    conventions: tool ? tool.conventions : map.conventions,
    rule: throughout(rule || tool?.rule, map.rule),
    transfer: throughout(transfer, map.transfer),
  };
}

function stepped(map, state, clamps) {
  const { sources, targets, weights } = map.edges;
  const rules = map.rule.map((name) => RULES[name]);
  const sums = new Float64Array(state.length);
  for (let edge = 0; edge < weights.length; edge++) {
    sums[targets[edge]] += weights[edge] * rules[targets[edge]].sent(state[sources[edge]]);
  }
  return state.map((own, at) => {
    const input = sums[at] + rules[at].memory * rules[at].sent(own);
    return clamps.get(at) ?? TRANSFERS[map.transfer[at]](map.gain[at] * input + map.bias[at]);
  });
}

const farthest = (a, b) => a.reduce((most, value, at) => Math.max(most, Math.abs(value - b[at])), 0);

/** Run to the end. The period is 1 at a fixed point, and 0 for a run that did not settle. */
function settle(map, start, held) {
  const { steps: limit, tolerance, stop, hold_drivers, clamp_start } = map.conventions;
  const clamps = new Map(held);
  let state = start.map((value, at) => (clamp_start ? (clamps.get(at) ?? value) : value));
  if (hold_drivers) {
    const driven = new Set(map.edges.targets);
    state.forEach((value, at) => driven.has(at) || clamps.has(at) || clamps.set(at, value));
  }
  let [steps, period, lap, anchor, anchored] = [limit, 0, 0, state, 0];
  for (let step = 1; step <= steps; step++) {
    const previous = state;
    state = stepped(map, previous, clamps);
    const [change, distance] = [farthest(state, previous), farthest(state, anchor)];
    if (change <= tolerance) {
      period = 1;
      if (stop !== "never" && stop !== "horizon") steps = step;
    } else if (change > exploded) {
      [period, steps] = [0, step];
    } else if (period <= 1) {
      if (!lap && distance <= nearlyReturned * change) lap = step - anchored;
      period = distance <= returned * change ? lap : 0;
      // Go on to the point of the cycle that the full run would end on.
      if (period && stop === "settled") steps = step + ((limit - step) % lap);
    }
    if (step > 2 * anchored) [lap, anchor, anchored] = [0, state, step];
  }
  return { final: state, steps, period };
}

/** `held` maps positions to values. With nothing held, the result is the baseline. */
function runScenario(map, held) {
  const start = map.conventions.start ?? map.concepts.map(() => 1);
  const baseline = settle(map, start, new Map());
  const beginning = map.conventions.resume ? baseline.final : start;
  return { baseline, result: held.size ? settle(map, beginning, held) : baseline };
}
