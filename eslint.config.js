// Lint rules for all JavaScript in the repository.
import js from '@eslint/js'
import globals from 'globals'

export default [
  { ignores: ['target/', 'sim/tests/fixtures/coverage/'] },
  js.configs.recommended,
  {
    languageOptions: { globals: globals.node },
    rules: {
      eqeqeq: ['error', 'always', { null: 'ignore' }],
      'no-unused-vars': ['error', { argsIgnorePattern: '^_', ignoreRestSiblings: true }],
      'no-var': 'error',
      'prefer-const': 'error',
    },
  },
]
