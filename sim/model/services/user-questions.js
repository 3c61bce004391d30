// `userQuestions`: nobody answers unless a plugin does, as in a headless DSH.

/** @import { BoundService, PluginValue, Helpers } from './helpers.js' */

const ABORTED_MESSAGE = 'ask_user_question was aborted before the user answered'

/** @param {Helpers} helpers */
export default (helpers) => {
  const { features } = helpers
  const createError = helpers.createErrorFactory('dsh-user-questions', 'UserQuestionError')
  /** @type {PluginValue} */
  let provider

  /** @param {unknown} condition @param {string} code @param {string} message */
  function assertThat(condition, code, message) {
    if (!condition) throw createError(code, message)
  }

  /** @param {PluginValue} agent */
  function checkCaller(agent) {
    const agents = helpers.ctx.get('agents')
    assertThat(
      agents.get(agent.id) === agent,
      'CALLER_NOT_LIVE',
      'human interaction requires the exact live calling agent when an agent is supplied',
    )
    assertThat(
      'roots' in agents ? agents.roots().includes(agent) : agent.session.header.origin !== 'subagent',
      'DELEGATED_CALLER',
      'human interaction is unavailable while the calling agent is owned by another live agent; ' +
        "include the unresolved question or decision in the child agent's final result",
    )
  }

  /** The labels of the options that `intent` refers to. @param {PluginValue} intent @returns {string[]} */
  function listLabels({ kind, approve, reject, always, remember }) {
    if (kind !== 'approval' || !features.ApprovalIntents) return [approve]
    if (features.QuestionDeadlines) return [approve, reject, ...(remember ? [remember.approve, remember.reject] : [])]
    return [approve, reject, ...(always === undefined ? [] : [always])]
  }

  /** @param {PluginValue} question @param {PluginValue} request */
  function checkIntent({ id, intent, options = [], detail, multiSelect }, { questions, wait }) {
    if (intent === undefined) return
    const assertIntent = (/** @type {unknown} */ condition, /** @type {string} */ message) =>
      assertThat(condition, 'BAD_INTENT', message)
    const [subject, labels] = [`question ${id} declares intent ${intent.kind}`, listLabels(intent)]
    const isApproval = features.ApprovalIntents && intent.kind === 'approval'
    const labelRole = features.ApprovalIntents && intent.kind !== 'plan-review' ? 'action' : 'approve'
    for (const label of labels) {
      const isLabelInOptions = options.some((/** @type {PluginValue} */ option) => option.label === label)
      assertIntent(
        isLabelInOptions,
        `${subject} whose ${labelRole} label ${JSON.stringify(label)} names none of its options`,
      )
    }
    assertIntent(
      detail !== undefined,
      `${subject} without the ${isApproval ? 'scope detail it requires' : 'detail it reviews'}`,
    )
    if (!isApproval) return
    const prefix = `approval question ${id}`
    assertIntent(questions.length === 1, `approval presentation requires one question; received ${questions.length}`)
    assertIntent(multiSelect !== true, `${prefix} does not support multiSelect`)
    assertIntent(wait === undefined, `${prefix} requires a blocking request without wait`)
    assertIntent(
      new Set(labels).size === labels.length,
      `${prefix} requires distinct action labels; received ${JSON.stringify(labels)}`,
    )
    assertIntent(
      options.length === labels.length,
      `${prefix} requires ${labels.length} options matching its actions; received ${options.length}`,
    )
  }

  /** Runs the `user-questions/request` waterfall. @param {PluginValue} request */
  async function askListeners(request) {
    const { agent, signal, timeoutMs } = request
    if (features.QuestionDeadlines && timeoutMs !== undefined)
      helpers.reportUnsupported('userQuestions.ask with timeoutMs')
    const rejectUnanswered = () =>
      Promise.reject(createError('NO_PROVIDER', 'no user-questions answerer accepted the request'))
    const [target, payload] = agent === undefined ? [null, request] : [helpers.getScopeTarget(agent), { ...request }]
    const resumeAgent = helpers.pauseAgent(agent, signal)
    try {
      return await helpers.ctx.waterfall(target, 'user-questions/request', payload, rejectUnanswered)
    } catch (/** @type {PluginValue} */ cause) {
      if (cause?.name === 'UserQuestionError' && typeof cause.code === 'string') throw cause
      if (signal?.aborted) throw createError('ASK_ABORTED', ABORTED_MESSAGE, { cause })
      if (!features.CodedErrors || helpers.isHarnessError(cause)) throw cause
      const message =
        cause instanceof Error ? cause.message : 'the user-questions answerer failed before the user answered'
      throw createError('PROVIDER_ERROR', message, { cause })
    } finally {
      resumeAgent()
    }
  }

  return {
    /** @this {BoundService} @param {PluginValue} newProvider */
    registerProvider(newProvider) {
      assertThat(!provider, 'DUPLICATE_PROVIDER', 'a user-questions provider is already registered')
      return helpers.effect(
        this.ctx,
        'provider',
        'userQuestions',
        () => ((provider = newProvider), () => (provider = undefined)),
      )
    },

    /** @param {PluginValue} request */
    async ask(request) {
      assertThat(!request.signal?.aborted, 'ASK_ABORTED', ABORTED_MESSAGE)
      assertThat(request.questions.length > 0, 'EMPTY_QUESTIONS', 'ask_user_question requires at least one question')
      if (request.agent !== undefined) checkCaller(request.agent)
      for (const question of request.questions) checkIntent(question, request)
      if (features.ReworkedServices) return askListeners(request)
      assertThat(provider, 'NO_PROVIDER', 'no user-questions provider is registered')
      return provider.ask(request)
    },
  }
}
