use std::os::unix::fs::symlink;

use drover_testkit::Scratch;

use super::*;

/// The project `site`, with these empty files.
fn project(files: &str) -> Scratch {
    let home = Scratch::new();
    files.split(' ').for_each(|file| _ = home.write(Path::new("site").join(file), ""));
    home
}

fn git(home: &Scratch, arguments: &str) {
    assert!(home.command("git").args(arguments.split(' ')).output().unwrap().status.success());
}

/// The files that are sent, apart from those with patterns, and what the user is told of.
fn sent(home: &Scratch, needed: &[&str]) -> Result<(String, String), SourceError> {
    let root = home.join("site");
    let wanted = Wanted {
        projects: [root.clone()].into(),
        needed: needed.iter().map(|path| root.join(path)).collect(),
        withheld: vec![root.join("password")],
        ..Wanted::default()
    };
    let Gathered { files, left_out } = gather(&root, &wanted)?;
    let files = files.entries().filter(|(path, packed)| packed.blob.is_some() && !path.ends_with("ignore"));
    Ok((Vec::from_iter(files.map(|(path, _)| path)).join(" "), left_out))
}

#[test]
fn an_ignore_file_applies_from_above_the_project_and_with_any_line_ends() {
    for patterns in ["*.key", "/site/own.key", "a\r*.key\rb\r", "\u{feff}*.key\r\n"] {
        let home = project("play.yml own.key");
        home.write(IGNORE_FILE, patterns);
        assert_eq!(sent(&home, &[]).unwrap(), ("play.yml".into(), String::new()), "{patterns:?}");
    }
}

#[test]
fn an_ignore_file_that_cannot_be_read_whole_is_an_error() {
    for file in [IGNORE_FILE, "site/.droverignore"] {
        for content in [&b"# cl\xe9s\n*.key\n"[..], b"\xff\xfe*\0", b"*.{key"] {
            let home = project("play.yml");
            home.write(file, content);
            let problem = sent(&home, &[]).unwrap_err().to_string();
            assert!(
                problem.contains(".droverignore:1") || problem.contains(".droverignore: line 1"),
                "{problem}"
            );
        }
    }
}

#[test]
fn what_git_ignores_stays_unless_it_is_tracked_needed_or_brought_back() {
    let home = project(
        "play.yml .env notes.txt own.key public.key dist/app.tgz dist/map build/kept build/junk .venv/roles/a \
         roles/vendor/files/.bashrc group_vars/web/local.yml group_vars/web/.env forced/a forced/b",
    );
    home.write(
        ".gitignore",
        b"# cl\xe9s\n.env\n*.key\ndist/\nbuild\n.venv\nvendor\nlocal.yml\nforced/\n{a\n",
    );
    home.write("site/.droverignore", "!build/kept\n");
    git(&home, "init");
    git(&home, "add --force site/public.key site/forced/a");
    home.write(".git/info/exclude", "notes.txt\n");
    let (files, told) = sent(&home, &["dist/app.tgz"]).unwrap();
    assert_eq!(
        files,
        "build/kept dist/app.tgz forced/a group_vars/web/local.yml play.yml public.key roles/vendor/files/.bashrc"
    );
    assert_eq!(
        told,
        ".env, .venv/, the rest of build/, the rest of dist/, forced/b, group_vars/web/.env, notes.txt, own.key"
    );
}

#[test]
fn a_gitignore_counts_without_a_repository_and_where_the_project_is_its_own_role() {
    let home = project("play.yml .env roles/other/a");
    home.write("site/.gitignore", ".env\r\n");
    symlink("..", home.join("site/roles/itself")).unwrap();
    let (files, _) = sent(&home, &["", "roles/itself"]).unwrap();
    assert!(files.starts_with("play.yml ") && !files.contains(".env"), "{files}");
}

#[test]
fn a_link_brings_nothing_that_would_stay_under_its_own_name() {
    let home = project("play.yml password private/key");
    home.write("common/motd", "");
    home.write(".gitignore", "private\n");
    git(&home, "init");
    for (target, link) in
        [("password", "a"), ("private/key", "b"), ("../common", "c"), ("nowhere", "d"), (".", "e")]
    {
        symlink(target, home.join("site").join(link)).unwrap();
    }
    assert_eq!(sent(&home, &[]).unwrap(), ("c/motd play.yml".into(), "b, private/".into()));
}

#[test]
fn a_link_out_of_the_project_is_refused_unless_something_says_what_to_do() {
    let home = project("play.yml");
    ["elsewhere/named", "elsewhere/key"].iter().for_each(|file| _ = home.write(file, ""));
    symlink("../elsewhere", home.join("site/link")).unwrap();
    let problem = sent(&home, &[]).unwrap_err().to_string();
    assert!(problem.contains("site/link: this link leads out of the project"), "{problem}");
    assert_eq!(
        sent(&home, &["link/named"]).unwrap(),
        ("link/named play.yml".into(), "the rest of link/".into())
    );
    home.write("site/.gitignore", "link");
    assert_eq!(sent(&home, &[]).unwrap(), ("play.yml".into(), "link/".into()));
    home.write("site/.droverignore", "!link");
    assert_eq!(sent(&home, &[]).unwrap().0, "link/key link/named play.yml");
}
