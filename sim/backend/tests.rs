//! Tests of the step interpreter, on a backend that only logs its calls.

use std::{
    future::poll_fn,
    pin::pin,
    task::{Context, Poll, Waker},
};

use super::*;
use crate::scenario::{FileMatch, Open, Plugin, PluginPath};

#[derive(Default)]
struct LoggingBackend(RefCell<Vec<String>>);

impl LoggingBackend {
    fn log_call(&self, text: String) {
        self.0.borrow_mut().push(text);
    }
}

impl Backend for LoggingBackend {
    fn record(&self, event: Event) {
        self.log_call(match event {
            Event::StepEnded { .. } => return,
            Event::StepStarted { step } => format!("#{step}"),
            Event::ExternalAction { text } => format!("({text})"),
            Event::ExpectReached { step, files } => format!("saw {files:?} at {step}"),
            other => format!("{other:?}"),
        });
    }

    async fn execute_action(&self, action: &Action) -> Result<(), RunAborted> {
        match action {
            Action::Load(id) if id == "broken" => return Err(RunAborted),
            Action::Load(id) => self.log_call(format!("load {id}")),
            Action::Unload(id) => self.log_call(format!("unload {id}")),
            Action::Open(open) => self.log_call(format!("open {}", open.session)),
            Action::Close(session) => self.log_call(format!("close {session}")),
            Action::Wait(millis) => {
                let mut has_waited = false;
                poll_fn(|_| if std::mem::replace(&mut has_waited, true) { Poll::Ready(()) } else { Poll::Pending })
                    .await;
                self.log_call(format!("waited {millis}"));
            }
            _ => {}
        }
        Ok(())
    }

    async fn resume_session(&self, session: &str) -> Result<(), RunAborted> {
        self.log_call(format!("resume {session}"));
        Ok(())
    }

    async fn send_request(&self, _: &Request) -> Result<Vec<u8>, RunAborted> {
        Ok(Vec::new())
    }

    async fn read_file(&self, path: &str) -> Option<Text> {
        Some(path.to_uppercase().into())
    }

    fn has_entry(&self, _: &str) -> bool {
        false
    }

    fn list_directory(&self, _: &str) -> Vec<(String, bool)> {
        Vec::new()
    }

    fn record_file_contents(&self, _: bool) {}

    async fn record_leaks(&self) -> Result<(), RunAborted> {
        self.log_call("census".into());
        Ok(())
    }
}

fn build_steps<const N: usize>(actions: [Action; N]) -> Vec<Step> {
    actions.map(Step::from).into()
}

fn build_open_action(session: &str) -> Action {
    Action::Open(Open { session: session.into(), ..Open::default() })
}

fn run_and_get_log(plugins: &[&str], steps: Vec<Step>) -> String {
    let plugins = plugins.iter().map(|id| Plugin::new(PluginPath::Local(format!("/{id}.js").into()))).collect();
    let (backend, scenario) = (LoggingBackend::default(), Scenario { plugins, steps, ..Scenario::default() });
    let progress = Progress::default();
    let mut run = pin!(async { run_scenario(&backend, &scenario, &progress).await.map(drop) });
    while run.as_mut().poll(&mut Context::from_waker(Waker::noop())).is_pending() {}
    backend.0.take().join(", ")
}

#[test]
fn teardown_unloads_and_closes_in_reverse_order() {
    let steps = build_steps([
        build_open_action("a"),
        build_open_action("b"),
        build_open_action("c"),
        Action::Close("b".into()),
        Action::Unload("q".into()),
    ]);
    assert_eq!(
        run_and_get_log(&["p", "q", "r"], steps),
        "load p, load q, load r, #0, open a, #1, open b, #2, open c, #3, close b, #4, unload q, \
         Ending, unload r, unload p, waited 10000, census, close c, close a"
    );
}

#[test]
fn branches_overlap_and_are_numbered_depth_first() {
    let branches =
        vec![build_steps([Action::Wait(1), Action::Remove("x".into())]), build_steps([Action::Remove("y".into())])];
    let files = [("f".to_owned(), FileMatch::Absent.into())].into();
    let expect = Action::Expect(Box::new(Expect { files, ..Expect::default() }));
    assert_eq!(
        run_and_get_log(&[], build_steps([Action::Together(branches), expect])),
        r#"#0, #1, #3, (remove y), waited 1, #2, (remove x), #4, saw [("f", Some("F"))] at 4, Ending, waited 10000, census"#
    );
}

#[test]
fn an_aborted_run_skips_teardown() {
    assert_eq!(run_and_get_log(&["p", "broken", "q"], build_steps([build_open_action("a")])), "load p");
}
