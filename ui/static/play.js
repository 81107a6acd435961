// Runs once, with `element` as the player's container. No world is fetched until the tab is open.
const { site } = worldlet;
Promise.all(["player", "server"].map((name) => import(`${site}/play/player/${name}.js`))).then(
  ([{ createPlayer }, { openGame }]) => {
    const player = createPlayer(element.querySelector(".play"));
    worldlet.onPlay((choice) => player.open((progress) => openGame(site, choice, progress)));
  },
  () => (element.querySelector("#play-message").textContent = "The player could not be loaded. Reload the page."),
);
