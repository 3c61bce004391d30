//! A result's `meta`, from which DSH's UI renders the tool card.

use serde_json::json;
use similar::TextDiff;

use super::{Builtin, get_array, get_string, patch, search};
use crate::{
    engine::Json,
    hosts::{Feature, HostVersion},
};

const DIFF_CONTEXT_LINES: usize = 3;
const MAX_SEARCH_BYTES: usize = 65_536;
/// Each language, followed by its other file extensions. A name in brackets is not itself an extension.
const LANGUAGE_HINTS: &str = "ts mts cts,tsx,js mjs cjs,jsx,json jsonc,py,rb,go,rs,java,c h,cpp cc hpp cxx,cs,[kotlin] kt,\
    swift,php,sh bash zsh,yaml yml,toml,ini,md markdown,mdx,html htm,css,scss,less,sql,xml,lua";
/// What [`Feature::ExtendedLanguageHints`] adds to [`LANGUAGE_HINTS`].
const EXTENDED_LANGUAGE_HINTS: &str = "fish,json jsonl ndjson ipynb,csv,py pyw pyi,rb rake gemspec,cpp hh hxx,[kotlin] kts,\
    ini conf cfg properties,env,log,diff patch,http,rst,tex sty cls,bib,adoc,html xhtml,xml xsd xsl xslt plist svg,\
    bat cmd,ps1 psm1 psd1,r,jl,dart,scala,clj cljs edn,erl hrl,ex exs,hs,fs fsi fsx,vb,pl pm,v,sv svh,graphql gql,\
    proto,tf,tfvars,hcl,nix,vue,svelte,[make] makefile mk,cmake,gradle,groovy";

pub fn build_meta(tool: Builtin, host: HostVersion, args: &Json, value: &Json) -> Json {
    match tool {
        Builtin::Read => {
            let mut meta = value.clone();
            if let Some(language) = detect_language(host, get_string(value, "path")) {
                meta["lang"] = language.into();
            }
            meta
        }
        Builtin::Write | Builtin::Edit => {
            let has_canonical_path = host.has(Feature::CanonicalPaths);
            let path = if has_canonical_path { &value["path"] } else { &args["file_path"] };
            let diffs = value["before"].as_str().map(|before| compute_hunks(path, before, get_string(value, "after")));
            match (diffs.unwrap_or_default(), has_canonical_path) {
                (diffs, false) => json!({"diffs": diffs}),
                (diffs, true) if tool == Builtin::Edit => json!({"path": path, "diffs": diffs}),
                (diffs, true) => json!({"operation": value["operation"], "path": path, "diffs": diffs}),
            }
        }
        Builtin::ApplyPatch => patch::build_patch_meta(value),
        Builtin::Grep => {
            let matches = get_array(value, "matches");
            let line = |search_match: &&Json| json!({"lineNumber": search_match["lineNumber"], "line": search::truncate_line(search_match).concat()});
            let files = search::group_by_path(&matches[..matches.len().min(search::MAX_MATCHES)]).into_iter();
            let files = files.map(
                |(path, search_match)| json!({"path": path, "matches": Json::from_iter(search_match.iter().map(line))}),
            );
            build_page("matches", "files", files.collect(), matches.len(), tool.exceeds_result_limit(value))
        }
        Builtin::Glob => {
            let paths = get_array(value, "paths");
            let visible_paths = paths.iter().take(search::MAX_PATHS).cloned().collect();
            build_page("paths", "paths", visible_paths, paths.len(), tool.exceeds_result_limit(value))
        }
        Builtin::Bash => json!({"cwd": value["cwd"]}),
    }
}

fn detect_language(host: HostVersion, path: &str) -> Option<&'static str> {
    let name = path.rsplit(['/', '\\']).next()?;
    let has_extended_languages = host.has(Feature::ExtendedLanguageHints);
    let extension =
        name.rsplit_once('.').filter(|(stem, _)| has_extended_languages || !stem.is_empty())?.1.to_lowercase();
    let mut rows =
        LANGUAGE_HINTS.split(',').chain(EXTENDED_LANGUAGE_HINTS.split(',').filter(|_| has_extended_languages));
    let row = rows.find(|row| row.split(' ').any(|known| known == extension))?;
    Some(row.split(' ').next()?.trim_matches(['[', ']']))
}

pub(super) fn compute_hunks(path: &Json, before: &str, after: &str) -> Vec<Json> {
    let [old, new] = [before, after].map(|text| text.split_inclusive('\n').collect::<Vec<_>>());
    let join_lines =
        |lines: &[&str]| lines.iter().map(|line| line.trim_end_matches('\n')).collect::<Vec<_>>().join("\n");
    let groups = TextDiff::from_slices(&old, &new).grouped_ops(DIFF_CONTEXT_LINES);
    let hunk = |group: &Vec<similar::DiffOp>| {
        let (first, last) = (group.first()?, group.last()?);
        let (old, new) =
            (&old[first.old_range().start..last.old_range().end], &new[first.new_range().start..last.new_range().end]);
        Some(json!({"path": path, "oldText": (!old.is_empty()).then(|| join_lines(old)), "newText": join_lines(new)}))
    };
    groups.iter().filter_map(hunk).collect()
}

/// Drops items from the end, keeping at least one, until the page fits in `MAX_SEARCH_BYTES`.
fn build_page(shape: &str, key: &str, mut items: Vec<Json>, total: usize, is_truncated: bool) -> Json {
    let build_page =
        |items: Vec<Json>, truncated| json!({"shape": shape, key: items, "truncated": truncated, "total": total});
    let overhead_bytes = build_page(Vec::new(), is_truncated).to_string().len() - 1;
    let cumulative_sizes = items.iter().scan(overhead_bytes, |size, item| {
        *size += item.to_string().len() + 1;
        Some(*size)
    });
    let fitting_count = cumulative_sizes.take_while(|size| *size <= MAX_SEARCH_BYTES).count();
    let truncated = is_truncated || fitting_count < items.len();
    items.truncate(fitting_count.max(1));
    build_page(items, truncated)
}
