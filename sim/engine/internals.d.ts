// TypeScript takes `require('sim:…')` for an import.
declare module 'sim:*'
