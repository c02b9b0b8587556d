/** Dice that a seed replays. */
export class Random {
  #state;

  /** @param {number} seed */
  constructor(seed) {
    this.#state = Math.imul(seed + 1, 0x9e3779b1);
  }

  /** @param {number} bound */
  below(bound) {
    this.#state = (Math.imul(this.#state, 1664525) + 1013904223) >>> 0;
    return Math.floor((this.#state / 2 ** 32) * bound);
  }

  /**
   * @template T
   * @param {readonly T[]} choices
   */
  pick(choices) {
    return choices[this.below(choices.length)];
  }

  /**
   * @template T
   * @param {number} bound
   * @param {() => T} make
   */
  list(bound, make) {
    return Array.from({ length: this.below(bound) }, make);
  }
}
