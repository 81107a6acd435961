// Runs a world's step.onnx, and its autopilot if it has one. It knows nothing of the model: an
// output named next_X is the next input X.
import * as ort from "../runtime/ort.js";

const ARRAYS = { float32: Float32Array, int64: BigInt64Array, uint8: Uint8Array };
const REWIND_SECONDS = 10;

let world, starts, step, pilot;
let past = []; // what was before each of the last steps, for rewinding
let state, picture, pilots;

const single = (action) => new ort.Tensor("int64", BigInt64Array.of(BigInt(action)), [1]);
const gumbel = () => -Math.log(-Math.log(Math.random() || 1e-20));
const normal = () => Math.sqrt(-2 * Math.log(1 - Math.random())) * Math.cos(2 * Math.PI * Math.random());

function unpack(parts) {
  const tensors = Object.entries(parts).map(([name, { type, shape, from, to }]) => [
    name,
    new ort.Tensor(type, new ARRAYS[type](starts.slice(from, to)), shape),
  ]);
  return Object.fromEntries(tensors);
}

async function fly(side, seen) {
  const hidden = new ort.Tensor("float32", new Float32Array(world.autopilot), [1, world.autopilot]);
  const memory = pilots[side] ?? { hidden, last: single(0) };
  const out = await pilot.run({ ...memory, picture: new ort.Tensor("uint8", seen, picture.dims) });
  const draws = Array.from(out.logits.data, (logit) => logit + gumbel());
  const action = draws.indexOf(Math.max(...draws));
  pilots[side] = { hidden: out.next_hidden, last: single(action) };
  return action;
}

const orders = {
  async load(files) {
    ({ world, starts } = files);
    Object.assign(ort.env.wasm, { numThreads: 1, wasmBinary: files.runtime });
    step = await ort.InferenceSession.create(files.step);
    pilot = files.pilot && (await ort.InferenceSession.create(files.pilot));
  },

  begin({ number }) {
    ({ picture, ...state } = unpack(world.starts[number].tensors));
    [past, pilots] = [[], []];
    return { picture: picture.data };
  },

  // Without an `action`, the autopilot plays: the dream, and the `real` picture if there is one.
  async step({ action, temperature, real, noise }) {
    const realAction = action ?? (real && (await fly(1, real)));
    action ??= await fly(0, picture.data);
    if (!noise) {
      noise = new Float32Array(world.noise.reduce((one, other) => one * other));
      const gumbels = (noise.length / world.noise[1]) * world.levels; // the rest is a painter's
      for (let at = 0; at < noise.length; at++) noise[at] = at < gumbels ? temperature * gumbel() : normal();
    }
    const inputs = { ...state, action: single(action), noise: new ort.Tensor("float32", noise, world.noise) };
    const out = await step.run(inputs);
    past.push({ state, picture });
    if (past.length > REWIND_SECONDS * world.fps) past.shift();
    state = Object.fromEntries(Object.keys(state).map((name) => [name, out[`next_${name}`]]));
    picture = out.picture;
    return { picture: picture.data, reward: out.reward.data[0], ended: Boolean(out.end.data[0]), action, realAction };
  },

  rewind() {
    if (!past.length) return null;
    ({ state, picture } = past.pop());
    return { picture: picture.data };
  },
};

let queue = Promise.resolve();
onmessage = ({ data: { order, ...details } }) => {
  queue = queue
    .then(() => orders[order](details))
    .then(
      (result) => postMessage({ result }),
      (error) => postMessage({ error: String(error?.message ?? error) }),
    );
};
