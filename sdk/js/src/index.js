export { Reject, RetryLater, StateError } from "./errors.js";
export { log } from "./log.js";
export { metrics } from "./metrics.js";
