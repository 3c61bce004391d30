//! What DSH keeps of an agent after its disposal or the end of the process. DSH derives all of it from the stored log.

use std::{cell::RefCell, rc::Rc};

use indexmap::{IndexMap, IndexSet};

use super::{
    Agent, Queue, get_agents,
    header::{Header, ToolHistory},
};
use crate::{
    engine::{Json, get_world},
    model::{
        prompt::{LoggedPrompt, RuntimeContext},
        session::StoredSession,
    },
    trace::Text,
};

pub struct StoredAgent {
    pub session: StoredSession,
    turn_count: u32,
    queues: [Vec<Json>; 2],
    prompt: LoggedPrompt,
    context: RuntimeContext,
    header: Option<Header>,
    tool_history: Rc<ToolHistory>,
    pending_selection: Option<Json>,
}

/// The agents of the earlier processes of DSH, by session ID.
#[derive(Default)]
struct AgentStore(RefCell<IndexMap<Text, Rc<StoredAgent>>>);

/// Returns the current state of the session `id`, which may be live, unless DSH has stored nothing of it.
pub fn find_stored_agent(id: &str) -> Option<Rc<StoredAgent>> {
    let stored = match get_agents().published.borrow().get(id) {
        Some(agent) => Some(Rc::new(agent.to_stored())),
        None => get_world().state::<AgentStore>().0.borrow().get(id).cloned(),
    };
    stored.filter(|stored| !stored.session.is_empty())
}

/// Returns the IDs of all sessions of the run, oldest first. DSH may have stored nothing of some.
pub fn list_session_ids() -> Vec<Text> {
    let mut ids: IndexSet<_> = get_world().state::<AgentStore>().0.borrow().keys().cloned().collect();
    ids.extend(get_agents().published.borrow().keys().cloned());
    ids.into_iter().collect()
}

/// Closes the logs of this process's agents, and keeps them for the next process.
pub fn store_all_agents() {
    let store = get_world().state::<AgentStore>();
    for (id, agent) in get_agents().published.take() {
        store.0.borrow_mut().insert(id, Rc::new(agent.to_stored()));
    }
}

impl Agent {
    fn to_stored(&self) -> StoredAgent {
        let requests = &self.requests;
        StoredAgent {
            session: self.session.to_stored(),
            turn_count: self.turn_count.get(),
            queues: Queue::ALL
                .map(|queue| self.inbox.list(queue).iter().map(|message| Json::clone(&message.json)).collect()),
            prompt: LoggedPrompt::capture(self.session.scope),
            context: self.get_runtime_context().clone(),
            header: requests.header.borrow().clone(),
            tool_history: requests.tool_history.borrow().clone(),
            pending_selection: requests.pending_selection.borrow().clone(),
        }
    }

    /// Makes this agent, which must not be published yet, continue `stored`.
    pub fn restore(&self, stored: &StoredAgent) {
        let requests = &self.requests;
        self.session.restore(&stored.session);
        self.turn_count.set(stored.turn_count);
        Queue::ALL.into_iter().for_each(|queue| self.inbox.restore(queue, &stored.queues[queue as usize]));
        stored.prompt.restore(self.session.scope);
        requests.context.restore(&stored.context);
        requests.header.replace(stored.header.clone());
        requests.tool_history.replace(stored.tool_history.clone());
        requests.pending_selection.replace(stored.pending_selection.clone());
        requests.replacement_count.set(self.session.count_replacements());
        requests.is_resumed.set(true);
    }
}
