//! Roles, imports, includes, tags, and the files that a plan takes with it.

use std::collections::HashSet;

use crate::rig::{Project, play, playbook};

#[test]
fn an_import_passes_its_condition_to_each_task_and_an_include_reads_it_once() {
    let run = |action| {
        let body = format!("vars: {{go: true}}, tasks: [{{{action}: part.yml, when: go}}]");
        let run = play(&body).file("part.yml", "[{set_fact: {go: false}}, {shell: a}]").alone().run();
        (run.ran(), run.recap("h1"))
    };
    assert_eq!(run("import_tasks"), (String::new(), "ok=1 skipped=1".to_owned()));
    assert_eq!(run("include_tasks"), ("h1: a".to_owned(), "ok=3 changed=1".to_owned()));
}

#[test]
fn a_looped_include_runs_item_by_item_under_names_of_its_own() {
    let run = play("tasks: [{include_tasks: outer.yml, loop: '{{ apps }}', loop_control: {loop_var: app}}, {shell: end}]")
        .file("outer.yml", "[{include_tasks: inner.yml, loop: [1, 2]}]")
        .file("inner.yml", "[{shell: '{{ app }}{{ item }}'}]")
        .inventory("h1 apps=\"['a','b']\"\nh2 apps=\"['c']\"")
        .run();
    assert_eq!(run.order(), "h1:a1 h1:a2 h1:b1 h1:b2 h2:c1 h2:c2 h1:end h2:end");
    assert_eq!(run.recap("h1"), "ok=11 changed=5");
    let names = run.task_names();
    assert_eq!(names.iter().collect::<HashSet<_>>().len(), names.len(), "{names:?}");
}

#[test]
fn a_failure_in_an_include_drops_its_later_items_and_reaches_the_rescue_around_it() {
    let run = play(
        "tasks: [{block: [{include_tasks: part.yml, loop: [a, fail, b]}], rescue: [{shell: '{{ item | default(\"rescue\") }}'}]}]",
    );
    assert_eq!(run.file("part.yml", "[{shell: '{{ item }}'}]").alone().run().ran(), "h1: a, fail, rescue");
}

#[test]
fn a_name_that_depends_on_a_fact_finds_its_file() {
    let run = playbook("[{hosts: all, roles: [web]}]")
        .file("roles/web/tasks/main.yml", "[{include_tasks: '{{ ansible_os_family }}.yml'}]")
        .file(
            "roles/web/tasks/Debian.yml",
            "[{template: {src: '{{ ansible_facts.os_family | lower }}/site.j2', dest: /s}}]",
        )
        .file("roles/web/tasks/RedHat.yml", "[{shell: dnf}]")
        .file("roles/web/templates/debian/site.j2", "for {{ role_name }}");
    assert_eq!(run.alone().run().ran(), "h1: facts, for web");
}

#[test]
fn a_file_may_include_itself_up_to_a_limit() {
    let run = |depth: usize| {
        let again = format!(
            "[{{set_fact: {{n: '{{{{ n + 1 }}}}'}}}}, {{include_tasks: again.yml, when: n < {depth}}}]"
        );
        play("vars: {n: 0}, tasks: [include_tasks: again.yml, shell: '{{ n }}']")
            .file("again.yml", &again)
            .alone()
            .run()
    };
    assert_eq!(run(50).ran(), "h1: 50");
    assert_eq!(run(500).messages().last(), Some(&"includes are nested more than 200 deep"));
}

#[test]
fn an_added_host_joins_later_plays_unless_another_deployment_holds_it() {
    let run = playbook(
        "[{hosts: h1, gather_facts: false, tasks: [{add_host: {name: '{{ item }}', groups: new}, loop: [fresh, taken]}, group_by: key=new]},
          {hosts: new, gather_facts: false, tasks: [shell: a]}]",
    );
    let run = run.run();
    assert_eq!(
        (run.ran().as_str(), run.outcome().as_str()),
        ("fresh: a; h1: a", "error: h1=ready fresh=ready taken=error")
    );
}

#[test]
fn a_role_runs_after_its_dependencies_and_once_unless_it_is_given_otherwise() {
    let run = play("pre_tasks: [{shell: pre}], roles: [app, base, {role: base, flavor: other}], tasks: [{shell: '{{ flavor }}'}, {include_role: {name: base, tasks_from: extra}}]")
        .file("roles/app/meta/main.yml", "{galaxy_info: {}, dependencies: [base]}")
        .file("roles/app/tasks/main.yml", "[{shell: app, notify: 'base : restart'}]")
        .file("roles/base/defaults/main.yml", "flavor: plain")
        .file("roles/base/tasks/main.yml", "[{shell: 'base-{{ flavor }}', notify: restart}]")
        .file("roles/base/tasks/extra.yml", "[{shell: extra}]")
        .file("roles/base/handlers/main.yml", "[{name: restart, shell: restart}]");
    assert_eq!(run.alone().run().ran(), "h1: pre, base-plain, app, base-other, plain, extra, restart");
}

/// Roles `db` and `web`, which both depend on `base`.
fn with_shared_dependency(body: &str) -> Project {
    let project = play(body)
        .file("roles/base/tasks/main.yml", "[{shell: base}]")
        .file("roles/base/defaults/main.yml", "{port: 1, user: base}")
        .file("roles/web/defaults/main.yml", "{user: web}")
        .file("roles/db/tasks/main.yml", "[{shell: db}]")
        .file("roles/web/tasks/main.yml", "[{shell: '{{ user }}:{{ port }}'}]");
    ["db", "web"].iter().fold(project, |project, role| {
        project.file(&format!("roles/{role}/meta/main.yml"), "dependencies: [base]")
    })
}

#[test]
fn a_shared_dependency_runs_once_on_each_host_even_where_its_first_user_is_left_out() {
    let by_condition = with_shared_dependency("roles: [{role: db, when: inventory_hostname == 'h1'}, web]");
    assert_eq!(by_condition.run().ran(), "h1: base, db, web:1; h2: base, web:1; h3: base, web:1");
    let mut by_tags = with_shared_dependency("roles: [{role: db, tags: db}, {role: web, tags: web}]").alone();
    by_tags.selection.tags = vec!["web".to_owned()];
    assert_eq!(by_tags.run().ran(), "h1: base, web:1");
}

#[test]
fn an_included_role_sees_the_variables_of_its_dependencies_below_its_own() {
    let project = with_shared_dependency("tasks: [{include_role: {name: web}}]");
    assert_eq!(project.alone().run().ran(), "h1: base, web:1");
}

#[test]
fn an_include_with_run_once_is_taken_by_one_host_and_its_failure_stops_all() {
    let run = |file: &str| {
        let body = format!("tasks: [{{include_tasks: '{file}', run_once: true}}, {{shell: end}}]");
        play(&body).file("tasks/part.yml", "[{shell: migrate}]").run().ran()
    };
    assert_eq!(run("part.yml"), "h1: migrate, end; h2: end; h3: end");
    assert_eq!(run("{{ nowhere }}.yml"), "");
}

#[test]
fn a_name_of_which_nothing_is_known_may_be_a_path() {
    let run =
        play("tasks: [{shell: web/site.j2, register: r}, {template: {src: '{{ r.stdout }}', dest: /s}}]");
    let run = run.file("templates/top.j2", "top").file("templates/web/site.j2", "below").alone().run();
    assert_eq!(run.ran(), "h1: web/site.j2, below");
}

#[test]
fn an_imported_playbook_finds_its_roles_beside_itself() {
    let run = playbook("[{import_playbook: sub/web.yml, vars: {v: given}}]")
        .file("sub/web.yml", "[{hosts: h2, gather_facts: false, roles: [r]}]")
        .file("sub/roles/r/tasks/main.yml", "[{shell: '{{ v }} {{ playbook_dir }}'}]");
    assert_eq!(run.run().ran(), "h2: given /nonexistent/sub");
}

#[test]
fn tags_select_tasks_and_pass_through_imports_but_not_includes() {
    let project = play(
        "tasks: [{shell: plain}, {shell: a, tags: 'a, x'}, {shell: always, tags: always}, {shell: never, tags: [never, b]},
         {import_tasks: part.yml, vars: {v: imported}, tags: b}, {include_tasks: part.yml, vars: {v: included}, tags: b}]",
    );
    let project = project.file("part.yml", "[{shell: '{{ v }}'}]").alone();
    for (only, skip, expected) in [
        ("", "", "plain, a, always, imported, included"),
        ("a", "", "a, always"),
        ("b", "", "always, never, imported"),
        ("tagged", "always", "a, imported"),
        ("untagged", "", "plain, always"),
        ("", "x b", "plain, always"),
    ] {
        let mut project = project.clone();
        project.selection.tags = only.split_whitespace().map(str::to_owned).collect();
        project.selection.skip_tags = skip.split_whitespace().map(str::to_owned).collect();
        assert_eq!(project.run().ran(), format!("h1: {expected}"), "--tags {only} --skip-tags {skip}");
    }
}

#[test]
fn a_limit_narrows_the_plays_but_not_groups_or_delegates() {
    let mut project = play("serial: 50%, tasks: [{shell: '{{ groups.all | length }}', delegate_to: h1}]");
    project.selection.limit = Some("all:!h1".to_owned());
    assert_eq!(project.run().outcome(), "ready: h2=ready h3=ready");
    assert_eq!(project.run().ran(), "h2: 3; h3: 3");
    project.selection.limit = Some("h9".to_owned());
    assert_eq!(project.refusal(), "the limit `h9` matches no host");
}

#[test]
fn a_name_of_both_a_host_and_a_group_gives_a_play_only_the_host() {
    let ran = |pattern: &str| {
        let plays = format!("[{{hosts: '{pattern}', gather_facts: false, tasks: [shell: a]}}]");
        playbook(&plays).inventory("other\n[web]\nweb\nweb2").run().order()
    };
    assert_eq!(["web", "all:&web"].map(ran), ["web:a", "web:a web2:a"]);
}

#[test]
fn hosts_with_items_of_their_own_work_one_after_another() {
    let busy_at_first = |handler: &str| {
        let run = play("tasks: [{include_role: {name: app}, loop: ['{{ inventory_hostname }}']}]")
            .file("roles/app/defaults/main.yml", "{common: web, own: 'web-{{ item }}'}")
            .file("roles/app/tasks/main.yml", "[{shell: '{{ item }}', notify: restart}]")
            .file("roles/app/handlers/main.yml", &format!("[{{name: restart, shell: '{handler}'}}]"))
            .inventory("h1\nh2")
            .start();
        (run.busy().len(), run.finish().order())
    };
    assert_eq!(busy_at_first("{{ common }}"), (1, "h1:h1 h2:h2 h1:web h2:web".to_owned()));
    assert_eq!(busy_at_first("{{ own }}"), (1, "h1:h1 h2:h2 h1:web-h2 h2:web-h2".to_owned()));
}
