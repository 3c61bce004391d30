// Types that the simulator's own JS files share.

/** Gives one of Node's modules, or a `sim:` one. */
export type Require = (name: string) => any
