// What stands around every view: the health pill, and the banner that says what is not known.

import { fill, h } from "./dom.js";
import { clock, several } from "./format.js";
import { AUTHORITIES } from "./health.js";
import { withCode } from "./notices.js";

const pill = document.getElementById("health");
const notice = document.getElementById("trouble");

const PILLS = { silent: "No answer", unavailable: "Reads fail", forbidden: "May not read" };

const isStarting = (projection) => projection.verdict === "starting";

function explanation({ trouble, detail, status, answeredAt }, onSignOut) {
  const strong = (text) => h("strong", {}, text, " ");
  if (trouble === "forbidden") {
    const another = h("button", { class: "inline", onclick: onSignOut }, "Use another key");
    const why = "The dashboard needs one with the `read` scope. ";
    return [strong("This key may not read."), withCode(why), another];
  }
  if (trouble === "unavailable") {
    const link = h("a", { href: "#/pipeline", class: "to-pipeline" }, "See the pipeline");
    const starting = AUTHORITIES.find((name) => isStarting(status.projections[name]));
    const cause = starting ? `${starting} is starting` : detail;
    return [strong("Reads answer 503:"), withCode(`${cause}. `), link];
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
  if (length) return ["bad", several(length, "problem")];
  const isWhole = !Object.values(status.projections).some(isStarting);
  return isWhole ? ["good", "Healthy"] : ["info", "Starting"];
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
