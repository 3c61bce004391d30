//! Finds the code that is certain not to work on a host, whether or not a scenario reaches it.

use indexmap::IndexMap;
use oxc_ast::AstKind;
use rustc_hash::FxHashSet;

use super::{
    guards::GuardSearch,
    inference::{Type, TypeInference},
    syntax::{Node, Syntax, get_identifier_name, get_literal_text},
};
use crate::{
    hosts::{Api, Feature, HostVersion, NameList},
    trace::Attribution,
};

const DISPATCH_METHODS: [&str; 5] = ["emit", "parallel", "serial", "bail", "waterfall"];
/// An unknown event that is this close to one of DSH's is a misspelling.
const MAX_EDIT_DISTANCE: usize = 2;

/// What is known of the plugin's surroundings.
pub(super) struct Environment<'a> {
    /// The host whose catalogue applies.
    pub host: HostVersion,
    /// Whether the running DSH is the tag of `host`. A later one may have APIs that the catalogue lacks.
    pub is_exact: bool,
    /// The events that the plugin listened for in a run, and whether a listener was called.
    pub listeners: &'a IndexMap<String, bool>,
    /// The events that plugins emit.
    pub emitted_events: FxHashSet<&'a str>,
    /// The services that plugins provide.
    pub provided_services: FxHashSet<&'a str>,
    /// Whether a run has reported a removed service of the plugin's own `inject`.
    pub has_inject_finding: bool,
}

pub(super) struct OutdatedApiUse {
    pub attribution: Attribution,
    pub title: String,
}

struct OutdatedUseCandidate<'a> {
    node: Node,
    api_name: &'a str,
    does_throw: bool,
    title: String,
}

/// The constant strings that the package passes to a dispatch method.
pub(super) fn list_emitted_events<'a>(syntax: &Syntax<'a>) -> Vec<&'a str> {
    let calls = syntax.iter_nodes().filter_map(|node| syntax.parse_method_call(node));
    let dispatches = calls.filter(|(_, method, _)| DISPATCH_METHODS.contains(method));
    dispatches
        .flat_map(|(.., arguments)| arguments.into_iter().take(2))
        .filter_map(|node| syntax.get_string(node))
        .collect()
}

/// The constant strings that the package passes to `provide`, or to the constructor of a `Service`.
pub(super) fn list_provided_services<'a>(syntax: &Syntax<'a>) -> Vec<&'a str> {
    let find_name = |node: Node| match (syntax.get_kind(node), syntax.parse_method_call(node)) {
        (_, Some((_, "provide", arguments))) => syntax.get_string(*arguments.first()?),
        (AstKind::CallExpression(call), _) if call.callee.is_super() => {
            syntax.get_string(node.with_id(call.arguments.get(1)?.as_expression()?.node_id()))
        }
        _ => None,
    };
    syntax.iter_nodes().filter_map(find_name).collect()
}

pub(super) fn find_outdated_uses(inference: &TypeInference, environment: &Environment) -> Vec<OutdatedApiUse> {
    let (finder, syntax) = (OutdatedUseFinder { inference, environment }, &inference.syntax);
    let (mut uses, mut searches, mut found_names) = (Vec::new(), IndexMap::new(), FxHashSet::default());
    for node in syntax.iter_nodes() {
        let candidates = [
            finder.check_removed_api_access(node),
            finder.check_listener(node),
            finder.check_listener_options(node),
            finder.check_injected_service(node),
            finder.check_renamed_entry_type(node),
        ];
        for OutdatedUseCandidate { node, api_name, does_throw, title } in candidates.into_iter().flatten() {
            found_names.insert(api_name);
            let search = searches.entry((api_name, does_throw));
            if !search.or_insert_with(|| GuardSearch::new(inference, api_name, does_throw)).is_guarded(node) {
                uses.push(OutdatedApiUse { attribution: syntax.get_attribution(node), title });
            }
        }
    }
    // The syntax tree does not show the name of an event that is computed.
    let dynamic_event_names = environment.listeners.keys().filter(|event| !found_names.contains(event.as_str()));
    let titles = dynamic_event_names.filter_map(|event| finder.describe_unreachable_listener(event));
    uses.extend(titles.map(|title| OutdatedApiUse { attribution: Attribution::default(), title }));
    uses
}

struct OutdatedUseFinder<'s, 'a> {
    inference: &'s TypeInference<'a>,
    environment: &'s Environment<'s>,
}

impl<'a> OutdatedUseFinder<'_, 'a> {
    fn has_string_literal(&self, name: &str) -> bool {
        self.inference.syntax.has_string(name) || self.environment.listeners.contains_key(name)
    }

    /// Describes the removal of an event, service or entry type, unless the package also names its replacement.
    fn describe_unhandled_removal(&self, api: Api) -> Option<String> {
        let is_handled = api.find_replacement().is_some_and(|replacement| self.has_string_literal(replacement));
        api.describe_removal(self.environment.host).filter(|_| !is_handled)
    }

    /// A removed service with no replacement is not reported: the plugin may use it only where it exists.
    fn describe_renamed_service(&self, name: &str) -> Option<String> {
        let api = Api { list: NameList::Services, name };
        api.find_replacement().filter(|_| !self.environment.provided_services.contains(name))?;
        self.describe_unhandled_removal(api)
    }

    /// A removed member or service that is called, dereferenced or iterated.
    fn check_removed_api_access(&self, node: Node) -> Option<OutdatedUseCandidate<'a>> {
        let (syntax, Environment { host, provided_services, .. }) = (&self.inference.syntax, self.environment);
        let found = syntax.is_required(node).then(|| self.inference.infer_type(node))??;
        let api = found.to_api()?;
        let removal = match found {
            Type::Member { owner, name } => {
                let service = Api { list: NameList::Services, name: owner };
                let is_from_dsh = !provided_services.contains(owner) && service.describe_removal(*host).is_none();
                api.describe_removal(*host).filter(|_| is_from_dsh && !self.is_polyfilled(found, name))?
            }
            _ => self.describe_renamed_service(api.name)?,
        };
        Some(OutdatedUseCandidate {
            node,
            api_name: api.name,
            does_throw: true,
            title: format!("uses {api}, which {removal}"),
        })
    }

    fn is_polyfilled(&self, member: Type<'a>, name: &str) -> bool {
        let syntax = &self.inference.syntax;
        let list_uses = || syntax.list_identifiers(name).iter().map(|&property| syntax.get_parent(property));
        let is_assigned = |node: Node| {
            matches!(syntax.get_parent_kind(node), AstKind::AssignmentExpression(assignment) if assignment.left.node_id() == node.id)
                && self.inference.infer_type(node) == Some(member)
        };
        let is_typeof_operand = |node: Node| matches!(syntax.get_parent_kind(node), AstKind::UnaryExpression(test) if test.operator.is_typeof());
        let is_method_definition = |node: Node| matches!(syntax.get_kind(node), AstKind::ObjectMethodProperty(_));
        // A package that tests for the member and defines its own may supply that through a proxy of the context.
        let has_proxy = !syntax.list_identifiers("Proxy").is_empty();
        list_uses().any(is_assigned)
            || (has_proxy && list_uses().any(is_typeof_operand) && list_uses().any(is_method_definition))
    }

    fn get_listener_call_arguments(&self, node: Node) -> Option<Vec<Node>> {
        let (method, arguments) = self.inference.parse_context_call(node)?;
        matches!(method, "on" | "once").then_some(arguments)
    }

    fn check_listener(&self, node: Node) -> Option<OutdatedUseCandidate<'a>> {
        let event = self.inference.syntax.get_string(*self.get_listener_call_arguments(node)?.first()?)?;
        Some(OutdatedUseCandidate {
            node,
            api_name: event,
            does_throw: false,
            title: self.describe_unreachable_listener(event)?,
        })
    }

    fn describe_unreachable_listener(&self, event: &str) -> Option<String> {
        let Environment { host, is_exact, listeners, emitted_events, .. } = self.environment;
        let (catalog, api) = (host.get_catalog(), Api { list: NameList::Events, name: event });
        if catalog.has(api.list, event) || emitted_events.contains(event) || listeners.get(event) == Some(&true) {
            return None;
        }
        let reason = if api.describe_removal(*host).is_some() {
            self.describe_unhandled_removal(api)?
        } else if !is_exact {
            return None;
        } else if let Some(first_host) = api.find_first_host() {
            let previous_name = api.find_replaced_name().filter(|previous_name| {
                catalog.has(api.list, previous_name) && !self.has_string_literal(previous_name)
            })?;
            format!("DSH emits only from {first_host} on; also listen for {previous_name}, or narrow engines.dsh")
        } else if catalog.has(NameList::SessionEntries, event) {
            (!self.has_string_literal("session/event"))
                .then_some("is a type of session entry and never an event; use session/event")?
                .into()
        } else {
            let is_similar = |known: &&str| strsim::levenshtein(known, event) <= MAX_EDIT_DISTANCE;
            let similar_name = catalog
                .list_names(api.list)
                .into_iter()
                .find(is_similar)
                .filter(|known| !self.has_string_literal(known))?;
            format!("DSH never emits; did you mean {similar_name}?")
        };
        Some(format!("listens for {event}, which {reason}"))
    }

    fn check_listener_options(&self, node: Node) -> Option<OutdatedUseCandidate<'a>> {
        let (syntax, host) = (&self.inference.syntax, self.environment.host);
        let options = syntax.resolve_constant(*self.get_listener_call_arguments(node)?.get(2)?);
        let is_true_literal = match syntax.get_kind(options) {
            AstKind::BooleanLiteral(literal) => literal.value,
            // A minifier writes `!0`.
            AstKind::UnaryExpression(negation) => negation.operator.is_not() && negation.argument.is_number_0(),
            _ => false,
        };
        let removed_in =
            Feature::BooleanPrepend.get_bounds().1.filter(|&removed_in| is_true_literal && removed_in <= host)?;
        let title = format!(
            "passes `true` to prepend a listener, which DSH ignores from {removed_in} on; use {{ prepend: true }}"
        );
        Some(OutdatedUseCandidate { node, api_name: "prepend", does_throw: false, title })
    }

    /// A renamed service in an `inject` list. The plugin or child that has the list never starts.
    fn check_injected_service(&self, node: Node) -> Option<OutdatedUseCandidate<'a>> {
        let syntax = &self.inference.syntax;
        let (name, list) = (get_literal_text(syntax.get_kind(node))?, syntax.get_parent(node));
        let AstKind::ArrayExpression(_) = syntax.get_kind(list) else { return None };
        let key_id = match syntax.get_parent_kind(list) {
            AstKind::VariableDeclarator(declarator) => Some(declarator.id.node_id()),
            AstKind::ObjectProperty(property) => Some(property.key.node_id()),
            AstKind::PropertyDefinition(property) => Some(property.key.node_id()),
            _ => None,
        };
        let is_inject_list = match key_id {
            Some(id) => {
                get_identifier_name(syntax.get_kind(node.with_id(id))) == Some("inject")
                    && !self.environment.has_inject_finding
            }
            None => matches!(self.inference.parse_context_call(syntax.get_parent(list)), Some(("inject", _))),
        };
        let removal = is_inject_list.then(|| self.describe_renamed_service(name))??;
        Some(OutdatedUseCandidate {
            node,
            api_name: name,
            does_throw: false,
            title: format!("injects {name}, which {removal}"),
        })
    }

    /// A comparison of an entry's `type` with a type that DSH has renamed.
    fn check_renamed_entry_type(&self, node: Node) -> Option<OutdatedUseCandidate<'a>> {
        let syntax = &self.inference.syntax;
        let is_compared = match syntax.get_parent_kind(node) {
            AstKind::BinaryExpression(comparison) => comparison.operator.is_equality(),
            parent => matches!(parent, AstKind::SwitchCase(_)),
        };
        let api = Api { list: NameList::SessionEntries, name: is_compared.then(|| syntax.get_string(node))?? };
        api.find_replacement()?;
        let title = format!("looks for {api}, which {}", self.describe_unhandled_removal(api)?);
        Some(OutdatedUseCandidate { node, api_name: api.name, does_throw: false, title })
    }
}
