// What the tabs share in the browser: the address, who the visitor is, and what Play should open.
window.worldlet = (() => {
  const OURS = ["tab", "game", "frames", "fps", "seed", "world", "actions", "script"];
  const opening = location.search;
  const asked = new URLSearchParams(opening);
  const settings = { play: { world: (asked.get("tab") === "play" && asked.get("world")) || "paddles" } };
  let tab, opener, opened; // no tab until the opening address has been read

  function named([game, frames, fps, seed, world, upload, actions, script]) {
    return { game, frames, fps, seed, world, actions, upload: game === "upload" && upload?.path, script: actions === "script" ? script : "" };
  }

  function update() {
    if (!tab) return;
    const ours = Object.entries({ tab, ...settings[tab] }).filter(([name, value]) => OURS.includes(name) && value !== "" && value != null);
    const others = [...new URLSearchParams(location.search)].filter(([name]) => !OURS.includes(name));
    history.replaceState(history.state, "", `?${new URLSearchParams([...others, ...ours])}`);
    // On a Space this page is in a frame, and the Hub shows what is posted in its address bar.
    // The others stay here: a private Space's access token is among them.
    if (location.hostname.endsWith(".hf.space")) parent.postMessage({ queryString: `${new URLSearchParams(ours)}` }, "https://huggingface.co");
    if (tab === "play" && opener && opened !== settings.play.world) opener((opened = settings.play.world));
  }

  // Kept by the browser and never put in the address, as it leads to all of a visitor's work.
  function owner() {
    const bytes = crypto.getRandomValues(new Uint8Array(16));
    const fresh = Array.from(bytes, (byte) => byte.toString(16).padStart(2, "0")).join("");
    try {
      return (localStorage.worldletOwner ??= fresh);
    } catch {
      return fresh; // storage is blocked, as it may be in a frame
    }
  }

  return {
    opening,
    owner: owner(),
    site: new URL(".", location.href).href.slice(0, -1),
    begin() {
      tab ??= ["rollout", "play", "make"].find((name) => name === asked.get("tab")) ?? "reconstruct";
      update();
    },
    showTab(name) {
      tab = name;
      update();
    },
    play(world) {
      settings.play = { world };
      update();
    },
    onPlay(open) {
      opener = open;
      update();
    },
    // `shown` has the values that made the result on show, as JSON.
    note(name, shown, values) {
      settings[name] = named(values);
      update();
      const stale = shown && JSON.stringify(named(JSON.parse(shown))) !== JSON.stringify(settings[name]);
      document.getElementById(`${name}-view`)?.toggleAttribute("data-stale", Boolean(stale));
    },
    // On a phone, a result is far from its button.
    reveal(id) {
      if (matchMedia("(max-width: 700px)").matches) document.getElementById(id)?.scrollIntoView({ block: "start" });
    },
  };
})();
