// Stands in the page itself, so that it can tell when the player's modules do not arrive. A browser
// never fetches a failed module again, so Try again reloads the page.
async function boot(root, folder, source) {
  try {
    const [{ createPlayer }, games] = await Promise.all(["player", source].map((name) => import(`${folder}/${name}.js`)));
    return [createPlayer(root), games];
  } catch {
    root.dataset.state = "failed";
    Object.assign(root.querySelector("#play-message"), { className: "alert", textContent: "The player's download failed or was cut short." });
    root.querySelector("#play-retry").onclick = () => location.reload();
    return [];
  }
}
