//! The values that DSH's launcher provides on the root context.

use crate::{
    engine::{JsResult, Value, get_world},
    model::{
        builtin::child::get_dsh_home,
        kernel::{get_host_version, with_catalog_members, with_unsupported_members},
    },
    world::Content,
};

const PROFILE_PATCH_FILE_NAME: &str = "cordis.patch.yml";

/// `dshHomePath(...segments)`.
pub fn build_home_path() -> JsResult<Value> {
    Ok(Value::function(|call| {
        let mut segments = vec![get_dsh_home(&get_world())];
        for segment in call.args {
            segments.push(segment.to_text()?);
        }
        Ok(get_world().paths.style.join(&segments.iter().map(String::as_str).collect::<Vec<_>>()))
    }))
}

/// Returns the profile's directory, and creates the files of an empty profile that the scenario does not give.
fn create_profile_directory() -> String {
    let world = get_world();
    let directory = world.paths.style.join(&[&get_dsh_home(&world), "profiles", "web"]);
    let manifest =
        r#"{"name": "dsh-profile-web", "private": true, "dependencies": {}, "dsh": {"profile": {"bundles": []}}}"#;
    for (name, text) in [("package.json", manifest), (PROFILE_PATCH_FILE_NAME, "[]\n")] {
        let path = world.paths.style.join(&[&directory, name]);
        if world.files.stat(&path).is_err() {
            // The scenario may have made the directory unusable on purpose.
            _ = world.files.put(&path, Content::File(text.into()));
        }
    }
    directory
}

pub fn build_profile_context() -> JsResult<Value> {
    let profile = Value::object()
        .with("name", "web")
        .with("runtimeVersion", get_host_version().get_tag().to_string())
        .with("cwd", get_world().paths.host)
        .with("home", get_dsh_home(&get_world()))
        .with_lazy_property("dir", || Ok(create_profile_directory().into()))
        .with_lazy_property("patchPath", || {
            Ok(get_world().paths.style.join(&[&create_profile_directory(), PROFILE_PATCH_FILE_NAME]).into())
        });
    let profile = with_unsupported_members(profile, "profileContext", &["installAnchor"]);
    with_catalog_members(profile, "profileContext")
}
