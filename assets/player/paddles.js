// The real paddles, to stand beside its dream. It follows datasets/simulators/paddles.py to the pixel.
const [SIDE, TOP, BOTTOM, HEIGHT, WIDTH, BALL] = [64, 4, 60, 14, 3, 4];
const [PLAYER_X, RIVAL_X] = [3, 58];

const onCourt = (paddle) => Math.min(Math.max(paddle, TOP), BOTTOM - HEIGHT);
const offCentre = (ball, paddle) => ball + BALL / 2 - paddle - HEIGHT / 2;

export function step({ player, rival, x, y, dx, dy, pause }, action) {
  player = onCourt(player + [0, -2, 2][action]);
  if (pause) {
    if (!--pause) [x, y, dx, dy] = [30, 30, -2, offCentre(30, player) > 0 ? 1 : -1];
    return { player, rival, x, y, dx, dy, pause };
  }
  if (dx > 0 && Math.abs(offCentre(y, rival)) > 2) rival = onCourt(rival + Math.sign(offCentre(y, rival)));
  const gap = offCentre(y, dx < 0 ? player : rival);
  if (x === (dx < 0 ? PLAYER_X + WIDTH : RIVAL_X - BALL) && Math.abs(gap) < (HEIGHT + BALL) / 2) {
    [dx, dy] = [-dx, (gap > 0 ? 1 : -1) * (Math.abs(gap) > 3 ? 2 : 1)];
  }
  if (y + dy < TOP || y + dy > BOTTOM - BALL) dy = -dy;
  [x, y] = [x + dx, y + dy];
  return { player, rival, x, y, dx, dy, pause: x <= -BALL || x >= SIDE ? 3 : 0 };
}

export function draw({ player, rival, x, y, dx, dy, pause }, court) {
  const frame = court.slice();
  const block = (left, top, width, height, colour) => {
    for (let row = 0; row < height; row++) {
      for (let column = Math.max(0, -left); column < Math.min(width, SIDE - left); column++) {
        const cover = row % (height - 1) || column % (width - 1) ? 1 : 0.4;
        const at = 3 * ((top + row) * SIDE + left + column);
        colour.forEach((ink, channel) => (frame[at + channel] = frame[at + channel] * (1 - cover) + cover * ink));
      }
    }
  };
  if (!pause) {
    block(x - dx, y - dy, BALL, BALL, [150, 105, 70]);
    block(x, y, BALL, BALL, [255, 235, 130]);
  }
  block(PLAYER_X, player, WIDTH, HEIGHT, [70, 225, 255]);
  block(RIVAL_X, rival, WIDTH, HEIGHT, [255, 105, 120]);
  return frame;
}
