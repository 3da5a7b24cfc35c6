// The one-file report. api/report.c joins the modules that this needs into one script, without their
// import lines. So they import by name only, on one line each, and no two declare the same name.

import { accountView } from "./account.js";
import { comparisonView } from "./comparison.js";
import { h, show } from "./dom.js";
import { summaryView } from "./summary.js";

const report = JSON.parse(document.getElementById("data").textContent);

const ofTrace = ({ comparison, base_name, base_summary, summary, warnings }) => [
  comparison && comparisonView(comparison, base_name, base_summary, summary),
  summaryView(summary, warnings, { withSteps: !comparison?.step }),
];

const ofRun = ({ comparison, base_name, run }) => [
  comparison && h("section.card.answer", h("p.quiet", `Against ${base_name}`), h("p.verdict", comparison.verdict)),
  accountView(run),
];

show(document.querySelector("article"), (report.run ? ofRun : ofTrace)(report));
