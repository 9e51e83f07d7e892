import { element, icon } from "../chat/dom.js";
import { messageOf } from "../chat/words.js";
import { logIn, request } from "./api.js";
import { App } from "./app.js";

/** @param {unknown} error */
function showLockedOut(error) {
  const command = element("code", "", "lockstep web");
  const advice = element(
    "p",
    "muted",
    "Run ",
    command,
    " in your project's folder for a new link.",
  );
  const heading = element("h2", "", messageOf(error));
  document.body.replaceChildren(
    element("div", "welcome locked-out markdown", icon("steps"), heading, advice),
  );
}

async function start() {
  const bootstrap = location.hash.slice(1);
  // Cleared before it is used, so that it stays in neither the address bar nor the tab's history.
  history.replaceState(null, "", "/");
  if (bootstrap) await logIn(bootstrap);
  const app = new App(await request("web/workspace", {}));
  await app.run(document.body);
}

// A new link, pasted into this tab, changes only the fragment.
window.addEventListener("hashchange", () => location.reload());
start().catch(showLockedOut);
