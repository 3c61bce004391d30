use std::fs;

use crate::{
    scenario::{Action, FileSpec, Platform, Scenario},
    world::{Errno, World},
};

fn build_world(platform: Platform, files: &[(&str, FileSpec)]) -> World {
    let files = files.iter().map(|(path, spec)| ((*path).into(), spec.clone())).collect();
    World::new(&Scenario { platform, files, ..Scenario::default() }, 0)
}

fn build_text_file(content: &str) -> FileSpec {
    FileSpec::Text(content.into())
}

#[test]
fn realpath_resolves_symlinks_and_case() {
    let files = [("Repo/Src/a", build_text_file("")), ("sub/link", FileSpec::Symlink("Repo".into()))];
    let real = |platform, path| build_world(platform, &files).files.realpath(path);
    assert_eq!(real(Platform::Linux, "/ws/sub/link/Src/../Src"), Ok("/ws/Repo/Src".into()));
    assert_eq!(real(Platform::Linux, "/ws/repo"), Err(Errno::NoEntry));
    assert_eq!(real(Platform::Darwin, "/WS/sub/LINK/src"), Ok("/ws/Repo/Src".into()));
    assert_eq!(real(Platform::Win32, "c:/ws/sub/link/src"), Ok(r"C:\ws\Repo\Src".into()));
    assert_eq!(real(Platform::Win32, r"c:\ws\.."), Ok(r"C:\".into()));
}

#[test]
fn an_unreadable_directory_denies_programs_but_not_steps() {
    let world =
        build_world(Platform::Linux, &[("shut", FileSpec::Dir { unreadable: true }), ("shut/a", build_text_file("x"))]);
    assert!(world.files.is_directory("/ws/shut"));
    assert_eq!(
        (world.files.read_dir("/ws/shut").err(), world.files.stat("/ws/shut/a").err()),
        (Some(Errno::Access), Some(Errno::Access))
    );
    assert_eq!(world.read_text("shut/a").as_deref(), Some("x"));
    world.apply_external_step(&Action::Remove("shut".into()));
    assert_eq!(world.files.stat("/ws/shut"), Err(Errno::NoEntry));
}

#[test]
fn each_write_has_a_later_time() {
    let world = build_world(Platform::Linux, &[("a", build_text_file("1"))]);
    let before = world.files.stat("/ws/a").unwrap();
    world.apply_external_step(&Action::Write([("a".into(), build_text_file("2"))].into()));
    let after = world.files.stat("/ws/a").unwrap();
    assert!(after.modified > before.modified && after.inode == before.inode);
}

#[test]
#[cfg(unix)]
fn a_copied_directory_is_confined_and_its_source_is_never_written() {
    let real = tempfile::tempdir().unwrap();
    let real_path = |path| real.path().join(path);
    fs::create_dir(real_path("package")).unwrap();
    for file in ["secret", "package/a"] {
        fs::write(real_path(file), "real").unwrap();
    }
    for (target, link) in [("../secret", "package/out"), ("a", "package/in"), (".", "package/endless")] {
        std::os::unix::fs::symlink(target, real_path(link)).unwrap();
    }
    let world = build_world(Platform::Linux, &[("copy", FileSpec::From(real_path("package")))]);
    let names: Vec<_> = world.files.read_dir("/ws/copy").unwrap().iter().map(|entry| entry.name.to_string()).collect();
    assert_eq!((names, world.read_text("copy/../secret")), (vec!["a".into(), "in".into()], None));
    world.files.write("/ws/copy/a", b"virtual").unwrap();
    assert_eq!(
        (world.read_text("copy/a").unwrap(), fs::read_to_string(real_path("package/a")).unwrap()),
        ("virtual".into(), "real".into())
    );
}

#[test]
fn unlink_frees_space_on_a_full_disk() {
    let files = build_world(Platform::Linux, &[]).files;
    files.free_bytes.set(5);
    assert_eq!((files.write("a", b"123"), files.write("b", b"123")), (Ok(()), Err(Errno::NoSpace)));
    assert_eq!((files.write("a", b"12345"), files.unlink("a"), files.write("b", b"12345")), (Ok(()), Ok(()), Ok(())));
}

#[test]
fn a_real_file_past_the_limit_is_never_read() {
    let directory = tempfile::tempdir().unwrap();
    let large_file = std::fs::File::create(directory.path().join("huge")).unwrap();
    large_file.set_len(crate::scenario::limits::MAX_COPIED_BYTES + 1).unwrap();
    let files = build_world(Platform::Linux, &[("copy", FileSpec::From(directory.path().into()))]).files;
    assert_eq!([(); 2].map(|()| files.read("/ws/copy/huge").err()), [Some(Errno::NoMemory); 2]);
}
