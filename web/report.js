// The one-file report. api/report.c joins the modules that this needs into one script, without their
// import lines. So they import by name only, on one line each, and no two declare the same name.

import { comparisonView } from "./comparison.js";
import { show } from "./dom.js";
import { summaryView } from "./summary.js";

const report = JSON.parse(document.getElementById("data").textContent);

show(document.querySelector("article"),
  report.comparison && comparisonView(report.comparison, report.base_name, report.base_summary, report.summary),
  summaryView(report.summary, report.warnings, { withSteps: !report.comparison?.step }));
