// Runs once, with `element` as the player's container. No world is fetched until the tab is open.
boot(element.querySelector(".play"), `${worldlet.site}/play/player`, "server").then(([player, server]) => {
  if (player) worldlet.onPlay((choice, playing) => player.open((progress) => server.openGame(worldlet.site, choice, progress), playing));
});
