//! The project that the tests of `explore` share.

use std::fs;

use super::temp_project::Project;

/// Correct tools, whose results depend on time or on earlier calls.
const CORRECT_PLUGIN: &str = "
import { execFile } from 'node:child_process'
import { run, tool } from './helpers.js'
export const inject = ['tools']
export function apply(ctx) {
  let note
  const quick = () => new Promise((resolve) => execFile('git', [], { timeout: 50, killSignal: 'SIGKILL' }, (error) => resolve(error ? 'late' : 'on time')))
  ctx.tools.register(tool('quick', quick))
  ctx.tools.register(tool('echo', async ({ query }) => (await run('git'), query)))
  ctx.tools.register(tool('keep', ({ query }) => (note ? Promise.reject(new Error('taken')) : (note = query))))
  ctx.tools.register(tool('forget', () => (note = '')))
  ctx.tools.register(tool('recall', () => note ?? Promise.reject(new Error('nothing kept'))))
}";

/// A project with the races' files and a scenario `correct.yaml` with these steps.
pub fn create_project(steps: &str) -> Project {
    let scenario = format!("include: _world.yaml\nplugins: [correct.js]\nsteps: {steps}");
    let project = Project::new(&[("correct.js", CORRECT_PLUGIN), ("correct.yaml", &scenario)]);
    for entry in fs::read_dir("sim/tests/fixtures/races").unwrap().flatten() {
        fs::copy(entry.path(), project.path(entry.file_name())).unwrap();
    }
    project
}
