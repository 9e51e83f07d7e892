// Starting, merging, catching up and discarding a draft.

import { element } from "../chat/dom.js";
import { hasNothingToLose } from "../chat/session-tree.js";
import { describeTargets, discardWarning, unmasked } from "../chat/words.js";
import { request } from "./api.js";
import { choose, confirmAction } from "./dialogs.js";

/** @import { MergeParams, Options, Prompt, SessionSummary } from "../chat/protocol.js" */
/** @import { ShownSession } from "./shown-session.js" */

/**
 * Resolves to its id, or to nothing if the user chose no place for it. No tab holds it, so the server
 * keeps it open until one has shown it.
 * @param {Prompt} prompt
 * @param {Options} options
 */
export async function startDraft(prompt, options) {
  const places = describeTargets((await request("target/list", {})).targets);
  const choices = places.map(({ label, detail }) => ({ value: label, detail }));
  const chosen = places.length > 1 ? await choose("Run the draft", choices) : places[0]?.label;
  const place = places.find(({ label }) => label === chosen);
  if (!place) return undefined;
  const { target } = place;
  const { sessionId } = await request("session/new", { ...options, draft: true, target });
  try {
    await request("session/prompt", { ...prompt, sessionId, mentions: true });
  } catch (error) {
    await request("session/delete", { sessionId });
    throw error;
  }
  return sessionId;
}

/** @param {ShownSession} session */
export function catchUp(session) {
  return session.using((sessionId) => {
    session.hold("working");
    return request("draft/catchUp", { sessionId, resolve: true });
  });
}

/**
 * Offers to catch up after a conflict.
 * @param {ShownSession} session
 * @param {MergeParams} part
 * @returns {Promise<{ message: string, turnId?: string, caughtUp?: boolean }>}
 */
export async function merge(session, part) {
  const result = await session.using((sessionId) => request("draft/merge", { ...part, sessionId }));
  if (result.resolvable.length === 0) return result;
  const why = element("p", "note", unmasked(result.message));
  if (!(await confirmAction("You and the draft both changed this", "Catch up and resolve", why)))
    return result;
  return { ...(await catchUp(session)), caughtUp: true };
}

/**
 * @param {ShownSession} session
 * @param {SessionSummary | undefined} listing
 */
export async function discard(session, listing) {
  const warning = element("p", "muted", discardWarning);
  if (hasNothingToLose(listing) || (await confirmAction("Discard this draft?", "Discard", warning)))
    await session.using((sessionId) => request("draft/discard", { sessionId }));
}
