// Draws the step that the slider names. Gradio runs this once, with `element` as the container.
async function draw() {
  const inside = element.querySelector(".inside");
  if (!inside) return;
  const { shares, actions, rewards } = JSON.parse(inside.dataset.facts);
  const [frames, ...panels] = inside.querySelectorAll("img");
  await Promise.allSettled([frames, ...panels].map((image) => image.decode()));
  const n = inside.querySelector("input").value - 1;
  const parts = [[frames, n], ...panels.map((panel) => [panel, n]), [frames, n + 1]];
  inside.querySelectorAll("canvas").forEach((canvas, at) => {
    canvas.getContext("2d").drawImage(parts[at][0], 0, -parts[at][1] * canvas.height);
  });
  const reward = rewards ? `dreamed reward ${rewards[n]}` : "this world dreams no reward";
  inside.querySelector("output").textContent = `Frame ${n + 1}, action ${actions[n]}; ${reward}`;
  inside.querySelectorAll("li b").forEach((share, at) => (share.textContent = `${shares[n][at]}%`));
}

element.addEventListener("input", draw);
watch("value", draw);
draw();
