// What the visitor has typed and chosen. It is kept in the browser, and the open tab's also in the address.
window.worldlet = (() => {
  const LINKED = ["tab", "game", "frames", "fps", "seed", "world", "actions", "script"];
  const TABS = ["reconstruct", "rollout", "play", "make"];
  const update = (changes) => ({ __type__: "update", ...changes }); // as gr.update
  let tab, opener, opened, atOnce; // no tab until the controls have been restored

  // Another page of this visitor may have written since. Storage may be blocked, as in a frame.
  function stored(changes = {}) {
    try {
      return JSON.parse((localStorage.worldlet = JSON.stringify({ ...JSON.parse(localStorage.worldlet ?? "{}"), ...changes })));
    } catch {
      return {};
    }
  }

  // A link gives the same result to everyone, so it leaves nothing of the tab's own but a script.
  const { tab: asked, ...link } = Object.fromEntries([...new URLSearchParams(location.search)].filter(([name]) => LINKED.includes(name)));
  const first = TABS.includes(asked) ? asked : TABS[0];
  const linked = first !== "make" && Object.keys(link).length > 0;
  const settings = stored();
  if (linked) settings[first] = { script: settings[first]?.script, ...link };
  settings.play = { world: settings.play?.world || "paddles" };
  const wishes = structuredClone(settings); // a rate and a length, which not every game can give

  const inEffect = ({ game, frames, fps, seed, world, upload, actions, script }) =>
    ({ game, frames, fps, seed, world, actions, upload: game === "upload" && (upload?.path ?? upload), script: actions === "script" ? script : "" });

  function refresh() {
    if (!tab) return;
    const own = tab === "make" ? {} : inEffect(settings[tab] ?? {});
    const ours = Object.entries({ tab, ...own }).filter(([name, value]) => LINKED.includes(name) && value !== "" && value != null);
    const others = [...new URLSearchParams(location.search)].filter(([name]) => !LINKED.includes(name));
    history.replaceState(history.state, "", `?${new URLSearchParams([...others, ...ours])}`);
    // On a Space this page is in a frame, and the Hub shows what is posted in its address bar.
    // The others stay here: a private Space's access token is among them.
    if (location.hostname.endsWith(".hf.space")) parent.postMessage({ queryString: `${new URLSearchParams(ours)}` }, "https://huggingface.co");
    if (tab === "play" && opener && (atOnce || opened !== settings.play.world)) opener((opened = settings.play.world), atOnce), (atOnce = false);
    markStale();
  }

  function markStale() {
    for (const result of document.querySelectorAll("[data-settings]")) {
      const view = result.closest(".sides");
      const [then, now] = [JSON.parse(result.dataset.settings), settings[view.id.split("-")[0]]];
      view.toggleAttribute("data-stale", Boolean(tab && now) && JSON.stringify(inEffect(then)) !== JSON.stringify(inEffect(now)));
    }
  }

  // Before it is painted, a result is marked if it is stale, and a new message is brought into view.
  new MutationObserver((changes) => {
    const added = changes.flatMap((change) => [...change.addedNodes]).filter((node) => node instanceof Element);
    if (added.length) markStale();
    added.find((node) => node.matches(".message .alert"))?.scrollIntoView({ block: "nearest" });
  }).observe(document, { childList: true, subtree: true });

  // Gradio's lists open when they get the focus, and so would not open again.
  addEventListener("keyup", ({ key, target }) => key === "Escape" && target.matches("input[aria-expanded]") && target.blur());

  function note(name, values) {
    if (!tab) return;
    settings[name] = Object.fromEntries(Object.entries(values).map(([key, value]) => [key, value?.path ?? value]));
    stored({ [name]: settings[name] });
    refresh();
  }

  return {
    arrival: { ...structuredClone(settings), tab: first, linked },
    site: new URL(".", location.href).href.slice(0, -1),
    note,
    showTab(name = tab ?? first) {
      tab = name;
      refresh();
    },
    onPlay(open) {
      opener = open;
      refresh();
    },
    // The updates of the tabs and of Play's picker.
    play(world, playing = false) {
      if (!world) return [update(), update()];
      atOnce = playing;
      note("play", { world });
      return [update({ selected: "play" }), world];
    },
    adapt: (game) => [update({ selected: "make" }), game === "upload" ? "" : game, false], // a tick to share is for one game
    keepWorlds(names) {
      stored({ mine: [...new Set(`${stored().mine ?? ""} ${names}`.trim().split(/ +/))].slice(-100).join(" ") });
    },
    wish: (name, changes) => void Object.assign((wishes[name] ??= {}), changes),
    // The updates of the rates and of the length: as near to the wish as the offer allows.
    fit(name, offer, frames) {
      if (!offer) return [update(), update()];
      const wish = (wishes[name] ??= {});
      const { fps, most } = [+wish.fps, offer.usual].map((fps) => offer.rates.find((rate) => rate.fps === fps)).find(Boolean);
      const choices = offer.rates.map((rate) => [rate.label, rate.fps]);
      return [update({ choices, value: fps }), update({ maximum: Math.max(2, most), value: Math.min((wish.frames ??= frames), most) })];
    },
    // On a phone, a result is far from its button.
    reveal(id) {
      if (matchMedia("(max-width: 700px)").matches) document.getElementById(id)?.scrollIntoView({ block: "start" });
    },
  };
})();
