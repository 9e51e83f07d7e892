import { button, element, icon } from "./dom.js";
import { describeRole } from "./words.js";

/** @import { ChatHost, DraftAction, Role } from "./host.js" */

const explanations = {
  open: "Your files stay as they are until you merge.",
  merged: "Discard it to free its disk.",
  discarded: "Only its conversation is left.",
};

/**
 * Says that the session is a draft or a sub-agent, and has what can be done with it.
 * @param {Role} role
 * @param {ChatHost} host
 */
export function renderDraftBar(role, host) {
  const { draft, parentId } = role;
  /** @type {(action: DraftAction, label: string, title: string) => HTMLElement} */
  const offer = (action, label, title) => {
    const style = action === "merge" ? "primary" : `secondary ${action}`;
    const node = button(style, () => host.actOnDraft(action), label);
    return Object.assign(node, { title });
  };
  const actions = [];
  if (draft?.state === "open") {
    actions.push(
      offer("merge", "Merge", "Bring all of its changes into your files"),
      offer("review", "Review draft", "See what is not merged yet, and merge part of it"),
      offer("catchUp", "Catch up", "Bring your changes into it; its agent resolves any conflicts"),
    );
  }
  if (draft && draft.state !== "discarded")
    actions.push(offer("discard", "Discard", "Delete its files"));
  const back = parentId ? "Back to its parent" : "Back to my session";
  const node = element(
    "section",
    "draft-bar card stack",
    element(
      "div",
      "draft-head",
      icon(draft ? "draft" : "fork"),
      element("strong", "", describeRole(role)),
      button("link", () => host.openSession(parentId), back),
    ),
    draft && element("p", "muted", explanations[draft.state]),
    actions.length > 0 && element("div", "actions", ...actions),
  );
  node.ariaLabel = "Draft or sub-agent";
  return node;
}
