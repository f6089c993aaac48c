// What stands around every view: the health pill, and the banner that says what is not known.

import { fill, h } from "./dom.js";
import { clock, several } from "./format.js";
import { withCode } from "./notices.js";

const pill = document.getElementById("health");
const notice = document.getElementById("trouble");

const PILLS = { silent: "No answer", unavailable: "Reads fail", forbidden: "May not read" };

function explanation({ trouble, detail, answeredAt }, onSignOut) {
  const strong = (text) => h("strong", {}, text, " ");
  if (trouble === "forbidden") {
    const another = h("button", { class: "inline", onclick: onSignOut }, "Use another key");
    const why = "The dashboard needs one with the `read` scope. ";
    return [strong("This key may not read."), withCode(why), another];
  }
  if (trouble === "unavailable") {
    const link = h("a", { href: "#/pipeline", class: "to-pipeline" }, "See the pipeline");
    return [strong("Reads answer 503:"), withCode(`${detail}. `), link];
  }
  return [
    strong(detail ? "The server does not give its status." : "The server does not answer."),
    answeredAt && `What is shown is from ${clock(answeredAt)} UTC or before. `,
    withCode(detail ?? "Is `feedloom up` or `feedloom serve` still running?"),
  ];
}

function summary({ trouble, status }) {
  if (trouble) return ["bad", PILLS[trouble]];
  const { length } = status.problems;
  return length ? ["warn", several(length, "problem")] : ["good", "Healthy"];
}

export function showHealth(health, onSignOut) {
  const [tone, textContent] = summary(health);
  const title = health.trouble ? "" : health.status.problems.join("\n");
  Object.assign(pill, { hidden: false, className: `pill ${tone}`, textContent, title });
  document.body.dataset.trouble = health.trouble ?? "";
  const content = health.trouble && explanation(health, onSignOut);
  fill(notice, content && h("p", { class: "banner bad", role: "alert" }, content));
}

export function hideHealth() {
  pill.hidden = true;
  document.body.dataset.trouble = "";
  fill(notice);
}
