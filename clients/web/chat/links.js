// Links in a reply: to the web, and to places in files.

import { button, element } from "./dom.js";

/** @import { ChatHost } from "./host.js" */
/** @typedef {ChatHost["openFile"]} OpenFile */

/** Such as `src/a.c:12` or `src/a.c:12:5`. The name is bounded, so a search takes linear time. */
const placePattern =
  /(?<![\w./@:~+-])([\w./@+-]{1,300}\.[A-Za-z]\w{0,11}):([1-9]\d{0,8})(?:[:-]\d+)?/g;
const fileTarget = /^(?:file:\/\/)?(?!\/\/)([^:#?]+)(?:(?::|#L)([1-9]\d{0,8})[-:\dLC]*|#.*)?$/;

/** @param {string} path */
function decoded(path) {
  try {
    return decodeURIComponent(path);
  } catch {
    return path;
  }
}

/**
 * An empty link. A target that is neither on the web nor a file leads nowhere.
 * @param {string} target
 * @param {OpenFile} openFile
 * @returns {HTMLElement}
 */
export function renderLink(target, openFile) {
  if (/^https?:\/\//i.test(target)) {
    const attributes = {
      href: target,
      title: target,
      target: "_blank",
      rel: "noopener noreferrer",
    };
    return Object.assign(element("a"), attributes);
  }
  const [, path, line = "1"] = fileTarget.exec(target) ?? [];
  const node =
    path && openFile
      ? button("link", () => openFile(decoded(path), Number(line)))
      : element("span");
  return Object.assign(node, { title: target });
}

/**
 * The text, with each `file:line` in it as a link.
 * @param {string} text
 * @param {OpenFile} openFile
 */
export function linkPlaces(text, openFile) {
  const nodes = new DocumentFragment();
  let done = 0;
  for (const { 0: place, 1: path = "", 2: line, index } of openFile
    ? text.matchAll(placePattern)
    : []) {
    nodes.append(
      text.slice(done, index),
      button("link", () => openFile?.(path, Number(line)), place),
    );
    done = index + place.length;
  }
  nodes.append(text.slice(done));
  return nodes;
}
