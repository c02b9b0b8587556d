/** A fault of the project or the machine, shown without a stack. */
export class BuildError extends Error {}
