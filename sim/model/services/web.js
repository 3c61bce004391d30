// `web`: search and fetch through the providers that plugins register. DSH's own provider is not among them.

/** @import { BoundService, PluginValue, Helpers } from './helpers.js' */

/** @param {Helpers} helpers */
export default (helpers) => {
  const createError = helpers.createErrorFactory('dsh-web', 'WebError')
  const emitChange = () => helpers.features.ProviderListing && helpers.emitIsolated('web/providers-changed')

  /** @param {string} kind @param {string | undefined} configured */
  function createProviderRegistry(kind, configured) {
    const providers = new Map()

    /** @this {BoundService} @param {PluginValue} provider */
    function register(provider) {
      const { id } = provider
      if (providers.has(id))
        throw createError('WEB_DUPLICATE_PROVIDER', `a web provider with id "${id}" is already registered`)
      return helpers.effect(this.ctx, `${kind} provider`, id, () => {
        providers.set(id, provider)
        emitChange()
        return () => (providers.delete(id), emitChange())
      })
    }

    function selectProvider() {
      if (configured !== undefined) {
        const [provider, subject] = [providers.get(configured), `configured web provider "${configured}"`]
        if (!provider) throw createError('WEB_PROVIDER_CONFIGURED_MISSING', `${subject} is not registered`)
        if (provider.available()) return provider
        throw createError('WEB_PROVIDER_CONFIGURED_UNAVAILABLE', `${subject} is registered but unavailable`)
      }
      const availableProviders = [...providers.values()].filter((provider) => provider.available())
      if (availableProviders.length === 1) return availableProviders[0]
      if (availableProviders.length === 0)
        throw createError('WEB_PROVIDER_UNAVAILABLE', 'no usable web provider is registered')
      const ids = availableProviders.map(({ id }) => id).join(', ')
      throw createError(
        'WEB_PROVIDER_AMBIGUOUS',
        `multiple usable web providers are registered (${ids}); configure one explicitly`,
      )
    }

    const listProviders = () =>
      [...providers.values()].map(({ id, title, description }) => helpers.omitUndefined({ id, title, description }))

    return { register, selectProvider, listProviders }
  }

  const searchProviders = createProviderRegistry('search', process.env.DSH_WEB_SEARCH_PROVIDER)
  const fetchProviders = createProviderRegistry('fetch', process.env.DSH_WEB_FETCH_PROVIDER)

  return {
    registerSearchProvider: searchProviders.register,
    registerFetchProvider: fetchProviders.register,
    listProviders: () => ({ search: searchProviders.listProviders(), fetch: fetchProviders.listProviders() }),

    /** @param {PluginValue} request @param {AbortSignal} [signal] */
    fetch: async (request, signal) => fetchProviders.selectProvider().fetch(request, signal),

    /** @param {PluginValue} request @param {AbortSignal} [signal] */
    async search(request, signal) {
      const [result, maxResults] = [await searchProviders.selectProvider().search(request, signal), request.maxResults]
      const exceedsLimit = maxResults !== undefined && result.sources.length > maxResults
      return exceedsLimit ? { ...result, sources: result.sources.slice(0, maxResults), truncated: true } : result
    },
  }
}
