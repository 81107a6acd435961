// The real racer, to stand beside its dream. It has the rules of datasets/simulators/racer.py, and
// its picture but for the smoothing of edges.
const [SIDE, ZOOM, HORIZON, CAR_ROW, SKYLINE] = [64, 4, 24, 58, 128];
const [ROAD, LANE, CAR_LIMIT, SHARPEST, LAP, DEPTH_PER_STEP] = [27, 16, 24, 12, 24, 0.125];
const GRASS = [[28, 132, 84], [44, 160, 92]];
const KERB = [[235, 70, 70], [245, 240, 235]];
const [ASPHALT, DASH, HAZE] = [[66, 64, 86], [215, 215, 215], [190, 140, 150]];
const TREE = [
  [[[-1.5, 0], [1.5, 0], [1.5, -7], [-1.5, -7]], [84, 50, 40]],
  [[[-9, -6], [9, -6], [0, -34]], [12, 78, 66]],
];
const CAR = [ // left, right, bottom, top
  [-7, 7, 0, 3, [14, 12, 20]],
  [-7, 7, 2, 6, [40, 150, 255]],
  [-5, 5, 6, 10, [120, 205, 255]],
  [-4, 4, 6, 9, [20, 40, 84]],
  [-6, -3, 3, 5, [255, 70, 70]],
  [3, 6, 3, 5, [255, 70, 70]],
];

export function step({ car, bend, turning, travelled, heading, lanes }, action, random = Math.random) {
  if (Math.abs(bend) === SHARPEST) turning = -Math.sign(bend);
  else if (random() < 0.03) turning = -turning;
  bend += turning;
  const [push, lean] = [Math.abs(bend) > (2 * SHARPEST) / 3 ? Math.sign(bend) : 0, [0, -1, 1][action]];
  car = Math.min(Math.max(car + 2 * lean - push, -CAR_LIMIT), CAR_LIMIT);
  [travelled, heading] = [(travelled + 1) % LAP, (heading + push + SKYLINE) % SKYLINE];
  if (!travelled) lanes = [lanes[1], Math.floor(3 * random()) - 1];
  return { car, lean, bend, turning, travelled, heading, lanes };
}

const swing = (bend, depth) => 1.6 * bend * Math.max(1 - 1 / depth, 0) ** 2;

function backdrop({ bend, travelled, heading }, sky) {
  const sums = new Float32Array(4 * SIDE * SIDE).map((_, at) => (at % 4 === 3) * 255);
  for (let at = 0; at < HORIZON * SIDE; at++) {
    const from = 3 * (Math.floor(at / SIDE) * SKYLINE + (((at % SIDE) + heading) % SKYLINE));
    sums.set(sky.subarray(from, from + 3), 4 * at);
  }
  for (let y = HORIZON + 0.5 / ZOOM; y < SIDE; y += 1 / ZOOM) {
    const depth = (CAR_ROW - HORIZON) / (y - HORIZON);
    const stripe = depth < 6 ? Math.floor((depth / DEPTH_PER_STEP + travelled) / 4) % 2 : 0;
    const [middle, haze] = [SIDE / 2 + swing(bend, depth), Math.min(depth / 30, 0.6)];
    for (let x = 0.5 / ZOOM; x < SIDE; x += 1 / ZOOM) {
      const across = Math.abs(x - middle) * depth;
      const road = stripe && Math.abs(across - LANE / 2) < 0.7 ? DASH : ASPHALT;
      const ink = across < ROAD - 1 ? road : (across < ROAD + 3 ? KERB : GRASS)[stripe];
      const at = 4 * (Math.floor(y) * SIDE + Math.floor(x));
      for (let c = 0; c < 3; c++) sums[at + c] += (ink[c] + (HAZE[c] - ink[c]) * haze) / ZOOM ** 2;
    }
  }
  return new ImageData(new Uint8ClampedArray(sums), SIDE);
}

export function draw(state, sky) {
  const { car, lean, bend, travelled, lanes } = state;
  const pen = new OffscreenCanvas(SIDE, SIDE).getContext("2d", { willReadFrequently: true });
  pen.putImageData(backdrop(state, sky), 0, 0);
  // Outlines are in pixels at the car's depth, from a point of the ground.
  const shape = (across, depth, colour, outline) => {
    const [x, y] = [SIDE / 2 + across / depth + swing(bend, depth), HORIZON + (CAR_ROW - HORIZON) / depth];
    pen.setTransform(1 / depth, 0, 0, 1 / depth, x + 0.5 / ZOOM, y + 0.5 / ZOOM);
    pen.beginPath();
    outline();
    pen.fillStyle = `rgb(${colour})`;
    pen.fill();
  };
  const polygon = (points) => () => points.forEach((point) => pen.lineTo(...point));
  for (let ahead = 2 * LAP - travelled; ahead > -6; ahead -= LAP / 2) {
    for (const across of [-ROAD - 17, ROAD + 17]) {
      for (const [points, colour] of TREE) shape(across, 1 + (ahead + 3) * DEPTH_PER_STEP, colour, polygon(points));
    }
  }
  for (const number of [1, 0]) {
    for (const [radius, colour] of [[5.5, [200, 130, 20]], [4.2, [255, 220, 60]]]) {
      const depth = 1 + ((number + 1) * LAP - travelled) * DEPTH_PER_STEP;
      shape(LANE * lanes[number], depth, colour, () => pen.arc(0, -5.5, radius, 0, 2 * Math.PI));
    }
  }
  for (const [left, right, bottom, top, colour] of CAR) {
    const corners = [[left, bottom], [right, bottom], [right, top], [left, top]];
    shape(car, 1, colour, polygon(corners.map(([x, y]) => [x + (lean * y) / 5, 3 - y])));
  }
  return Uint8Array.from(pen.getImageData(0, 0, SIDE, SIDE).data.filter((_, at) => at % 4 < 3));
}
