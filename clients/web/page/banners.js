// What stands in the way of a prompt.

/** @import { Banner } from "../chat/host.js" */
/** @import { Verdict } from "./requests.js" */

/** @type {Banner} */
export const noModel = {
  title: "Choose a model",
  text: "For a hosted one, first run lockstep login PROVIDER in a terminal.",
  actions: [{ id: "model", label: "Choose a model…" }],
};

/** @type {Banner} */
export const interrupted = {
  title: "This turn was interrupted",
  text: "The Lockstep that ran it has stopped, or is suspended. Resuming records what the turn had changed, and runs nothing again.",
  actions: [{ id: "resume", label: "Resume" }],
};

/**
 * @param {string} reason
 * @returns {Banner}
 */
export function unreachable(reason) {
  return {
    title: "This session can only be watched",
    text: reason,
    actions: [{ id: "fork", label: "Go on in a fork" }],
  };
}

/**
 * @param {Verdict} verdict
 * @returns {Banner}
 */
export function damaged({ message, damage }) {
  const resume = damage?.tornTail ? [{ id: "resume", label: "Set the last line aside" }] : [];
  const fork = (damage?.seq ?? 0) > 1 ? [{ id: "fork", label: "Fork from before the damage" }] : [];
  return { title: "This session's log is damaged", text: message, actions: [...resume, ...fork] };
}
