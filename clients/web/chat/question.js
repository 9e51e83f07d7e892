import { button, element, labelled } from "./dom.js";
import { unmasked } from "./words.js";

/** @import { ChatHost } from "./host.js" */
/** @import { EventData } from "./protocol.js" */

const pauseMs = 400;
const outcomes = { answered: "", skipped: "Skipped", prompted: "", cancelled: "Withdrawn" };

/** The agent's question. Like an approval, it never takes the focus. */
export class QuestionCard {
  #text;
  #pausedUntil = 0;

  /**
   * @param {EventData["question.asked"]} asked
   * @param {ChatHost} host
   */
  constructor({ questionId, callId, question, options, source }, host) {
    this.callId = callId;
    this.#text = unmasked(source ? `${source} asks: ${question}` : question);
    /** @param {string} [answer] */
    const send = async (answer) => {
      if (performance.now() >= this.#pausedUntil) await host.respond({ questionId, answer });
    };
    const own = labelled(element("input", "reason"), "Your answer");
    own.placeholder = options.length > 0 ? "Or write your own answer…" : "Write your answer…";
    own.addEventListener("keydown", (event) => {
      if (event.key === "Enter" && !event.isComposing && own.value.trim()) void send(own.value);
    });
    this.node = element(
      "section",
      "approval question card stack",
      element("p", "asked", this.#text),
      element(
        "div",
        "actions drives",
        ...options.map((option) => button("primary", () => send(option), unmasked(option))),
        button("secondary", () => send(), "Skip"),
      ),
      element("div", "drives", own),
    );
    this.node.tabIndex = -1;
    this.node.ariaLabel = `Question: ${this.#text}`;
    this.pause();
  }

  /** Takes no answer for a moment, so that a click meant for what was here before does nothing. */
  pause() {
    this.#pausedUntil = performance.now() + pauseMs;
    this.node.ariaDisabled = "true";
    const resume = () => {
      const left = this.#pausedUntil - performance.now();
      if (left > 0) setTimeout(resume, left);
      else this.node.ariaDisabled = null;
    };
    resume();
  }

  /**
   * Leaves the question and its answer in the transcript.
   * @param {EventData["question.resolved"]} resolved
   */
  settle({ outcome, answer }) {
    const said = unmasked(answer ?? outcomes[outcome]);
    this.node.before(element("p", "note asked", this.#text, said && `\n↳ ${said}`));
  }
}
