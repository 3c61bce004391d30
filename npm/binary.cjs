// Locates the binary that npm installed for this platform.

/** @returns {string} */
exports.resolveBinary = () => {
  const platform = `${process.platform}-${process.arch}`
  try {
    return require.resolve(`dsh-sim-${platform}/dsh-sim${process.platform === 'win32' ? '.exe' : ''}`)
  } catch (cause) {
    throw new Error(
      `the package dsh-sim-${platform}, which contains the dsh-sim binary, is not installed.\n` +
        `Install again without \`--omit=optional\`. If you installed tarballs, add the one for ${platform}.\n` +
        'On a platform that has no such package, use `cargo install dsh-sim`.',
      { cause },
    )
  }
}
