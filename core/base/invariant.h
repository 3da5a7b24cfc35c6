/* What must hold unless the code is wrong. Every build checks it. A test build then aborts; a release logs
 * it and goes on, because the end of a sidecar can count against its job. */
#pragma once

#define INVARIANT(condition) ((condition) ? (void)0 : invariant_broken(#condition, __FILE__, __LINE__))
#define IMPLIES(premise, conclusion) (!(premise) || (conclusion))

void invariant_broken(const char *condition, const char *file, int line);
