//! Which variable wins, the magic ones, and the keywords that shape an attempt.

use drover_model::Connection;
use drover_playbook::read_extra_vars;
use serde_json::json;

use crate::rig::{play, playbook};

#[test]
fn each_source_of_a_variable_outranks_those_before_it() {
    let sources = [
        "defaults",
        "all",
        "group",
        "group_vars",
        "host",
        "host_vars",
        "play",
        "vars_file",
        "role",
        "block",
        "task",
        "fact",
        "param",
        "extra",
    ];
    for (top, winner) in sources.iter().enumerate() {
        let name = |source: &str| if sources[..=top].contains(&source) { "v" } else { "other" };
        let var = |source: &str| format!("{{{}: {source}}}", name(source));
        let tasks = format!(
            "[{{set_fact: {}}}, {{vars: {}, block: [{{vars: {}, shell: '{{{{ v }}}}'}}]}}]",
            var("fact"),
            var("block"),
            var("task")
        );
        let mut project = play(&format!(
            "vars: {}, vars_files: [more.yml], roles: [{{role: r, {}: param}}]",
            var("play"),
            name("param")
        ))
        .inventory(&format!(
            "[g]\nh1 {}=host\n[g:vars]\n{}=group\n[all:vars]\n{}=all",
            name("host"),
            name("group"),
            name("all")
        ))
        .file("group_vars/g.yml", &var("group_vars"))
        .file("host_vars/h1.yml", &var("host_vars"))
        .file("more.yml", &var("vars_file"))
        .file("roles/r/defaults/main.yml", &var("defaults"))
        .file("roles/r/vars/main.yml", &var("role"))
        .file("roles/r/tasks/main.yml", &tasks);
        project.selection.variables.insert(name("extra").to_owned(), "extra".into());
        assert_eq!(project.run().ran(), format!("h1: {winner}"));
    }
}

#[test]
fn facts_lie_between_the_inventory_and_the_play() {
    let run = playbook(
        "[{hosts: all, vars: {ansible_hostname: play}, tasks: [{shell: '{{ ansible_os_family }} {{ ansible_hostname }} {{ ansible_facts.hostname }}'}]}]",
    );
    let run = run.inventory("h1 ansible_os_family=inventory").run();
    assert_eq!(
        (run.ran(), run.recap("h1")),
        ("h1: facts, Debian play h1".to_owned(), "ok=2 changed=1".to_owned())
    );
}

#[test]
fn hostvars_shows_what_other_hosts_have_learned_in_their_own_terms() {
    let run = play(
        r#"tasks: [
            {shell: "id-{{ inventory_hostname }}", register: id},
            {shell: "{{ groups.web | map('extract', hostvars, ['id', 'stdout']) | join('+') }} {{ hostvars.b.url }} {{ group_names }}", run_once: true}]"#,
    );
    let run = run.inventory("[web]\na\nb\n[web:vars]\nurl=http://{{ inventory_hostname }}").run();
    assert_eq!(run.ran(), "a: id-a, id-a+id-b http://b ['web']; b: id-b");
}

#[test]
fn the_lists_of_a_plays_hosts_follow_batches_and_failures() {
    let run = play(
        r#"serial: 2, tasks: [
            {fail: {}, when: inventory_hostname == 'h1'},
            {shell: "{{ ansible_play_batch | join }} {{ ansible_play_hosts | join }} {{ ansible_play_hosts_all | join }}"}]"#,
    );
    assert_eq!(run.run().ran(), "h2: h2 h2h3 h1h2h3; h3: h3 h2h3 h1h2h3");
}

#[test]
fn a_loop_sees_the_facts_that_its_earlier_items_set() {
    let run = play(
        r#"tasks: [
            {set_fact: {all: "{{ all | default([]) + [n * 10 + at] }}"}, loop: [1, 2], loop_control: {loop_var: n, index_var: at}},
            {shell: "{{ all }} {{ item }}", with_items: [[a, b], c]},
            {shell: "{{ item.key }}={{ item.value }}", with_dict: {k: v}},
            {shell: never, loop: "{{ nowhere }}", when: nowhere is defined}]"#,
    );
    assert_eq!(run.alone().run().ran(), "h1: [10, 21] a, [10, 21] b, [10, 21] c, k=v");
}

#[test]
fn arguments_reach_the_node_under_their_own_names_and_types() {
    let run = play(
        r#"environment: {A: 1, B: play}, tasks: [
            {file: {dest: /a, mode: 0640, recurse: "yes", owner: "{{ nowhere | default(omit) }}"}, environment: {B: task}},
            {ansible.builtin.command: "chdir='/my dir' make A=1  'b creates=c'", args: {creates: /done}},
            {action: "wait_for port={{ 40 + 40 }}"},
            {script: "run.sh -x 'a b'"}]"#,
    );
    let run = run.file("files/run.sh", "id").alone().run();
    let arguments: Vec<_> =
        run.attempts().into_iter().map(|(.., parameters)| parameters["args"].clone()).collect();
    let expected = [
        json!({"path": "/a", "mode": "0640", "recurse": true}),
        json!({"creates": "/done", "chdir": "/my dir", "cmd": "make A=1  'b creates=c'"}),
        json!({"port": 80}),
        json!({"cmd": "run.sh -x 'a b'"}),
    ];
    assert_eq!(arguments, expected);
    assert_eq!(run.file(&run.attempts()[3].3["file"]), b"id");
    assert_eq!(run.attempts()[0].3["environment"], json!({"A": "1", "B": "task"}));
}

#[test]
fn a_task_runs_where_and_as_whom_its_keywords_say_unless_a_variable_says_otherwise() {
    let run = playbook(
        r#"[{hosts: h1, gather_facts: false, become: true, vars: {balancer: lb}, tasks: [
            {shell: a},
            {shell: b, become_user: "{{ inventory_hostname }}-app"},
            {shell: c, become: false, connection: local},
            {shell: d, delegate_to: "{{ balancer }}"},
            {local_action: shell e},
            {shell: f, delegate_to: unlisted.example}]}]"#,
    );
    let run = run.inventory("h1\nlb ansible_become=false").run();
    let places: Vec<_> = run
        .attempts()
        .into_iter()
        .map(|(_, on, user, _)| format!("{}@{on}", user.unwrap_or_default()))
        .collect();
    assert_eq!(
        places,
        ["root@h1", "h1-app@h1", "@localhost", "@lb", "root@localhost", "root@unlisted.example"]
    );
}

#[test]
fn connection_variables_are_rendered_before_the_run() {
    let mut project = play("remote_user: keyword, vars: {domain: example}, tasks: []")
        .inventory("h1 ansible_host='{{ inventory_hostname }}.{{ domain }}'\nh2 ansible_user=variable");
    project.selection.variables.insert("ansible_port".to_owned(), "2222".into());
    let logins =
        project.compile().unwrap().nodes.into_iter().filter_map(|node| match node.target.connection {
            Connection::Ssh(ssh) => Some(format!("{}@{}:{}", ssh.user?, ssh.host, ssh.port?)),
            Connection::Local => None,
        });
    assert_eq!(logins.collect::<Vec<_>>(), ["keyword@h1.example:2222", "variable@h2:2222"]);
}

#[test]
fn a_local_play_does_not_make_its_hosts_local_for_other_tasks() {
    let run = playbook(
        "[{hosts: h1, gather_facts: false, connection: local, tasks: [{shell: a}, {shell: b, connection: ssh}]},
          {hosts: 127.0.0.1, gather_facts: false, tasks: [{shell: c}, {shell: d, delegate_to: '{{ item }}', loop: [h1]}]}]",
    );
    let run = run.run();
    assert_eq!(
        Vec::from_iter(run.connections().map(|connection| *connection == Connection::Local)),
        [true, false, true, false]
    );
}

#[test]
fn a_delegate_that_an_item_names_gets_the_login_of_the_play() {
    let project = playbook(
        "[{hosts: h1, remote_user: deploy, tasks: [{shell: a, delegate_to: '{{ item }}', loop: [h2]}]}]",
    );
    let run = project.run();
    let users = run.connections().filter_map(|connection| match connection {
        Connection::Ssh(ssh) => Some(format!("{}@{}", ssh.user.as_ref()?, ssh.host)),
        Connection::Local => None,
    });
    assert_eq!(users.collect::<Vec<_>>(), ["deploy@h1", "deploy@h2"]);
}

#[test]
fn an_environment_may_use_the_facts_that_its_play_gathers() {
    let run =
        playbook("[{hosts: h1, environment: {OS: '{{ ansible_os_family }}'}, tasks: [{shell: a}]}]").run();
    assert_eq!(run.attempts()[1].3["environment"]["OS"], "Debian");
}

#[test]
fn no_log_hides_items_messages_and_causes_but_not_the_registered_result() {
    let run = play(
        r#"vars: {secret: hunter2}, tasks: [
            {no_log: true, block: [
                {name: "use {{ secret }}", shell: "{{ secret }}", register: said},
                {debug: {msg: "{{ item }}"}, loop: ["{{ secret }}"]},
                {assert: {that: "secret == 'x'", fail_msg: "{{ secret }}"}, ignore_errors: true}]},
            {fail: {msg: "{{ secret }}"}, no_log: "{{ true }}", when: said.stdout == secret}]"#,
    );
    let run = run.alone().run();
    let shown =
        format!("{:?} {:?} {:?}", run.messages(), run.task_names(), run.ledger().node(run.node("h1")).cause);
    assert!(!shown.contains("hunter2") && shown.contains("hidden by no_log"), "{shown}");
    assert_eq!((run.outcome().as_str(), &run.attempts()[0].3["no_log"]), ("error: h1=error", &json!(true)));
}

#[test]
fn output_is_journaled_only_where_a_result_can_be_read() {
    let captures = |body| play(body).alone().run().attempts()[0].3["capture"].clone();
    assert_eq!(captures("tasks: [{shell: a}]"), false);
    assert_eq!(captures("tasks: [{shell: a, register: r}]"), true);
    assert_eq!(
        captures("tasks: [{block: [{shell: a}], rescue: [{debug: {var: ansible_failed_result}}]}]"),
        true
    );
}

#[test]
fn extra_variables_are_words_or_a_mapping_and_the_last_wins() {
    let read = |arguments: &[&str]| {
        read_extra_vars(
            &drover_inventory::Bundle::default(),
            &arguments.iter().map(|&it| it.to_owned()).collect::<Vec<_>>(),
        )
    };
    let vars = read(&["a=1 b='x y' c=d=e", r#"{"a": [2], "n": 3}"#, "{yaml: yes}"]).unwrap();
    assert_eq!(json!(vars), json!({"a": [2], "b": "x y", "c": "d=e", "n": 3, "yaml": true}));
    let problem = read(&["a=1", "password=top secret"]).unwrap_err().to_string();
    assert!(problem.starts_with("-e number 2: ") && !problem.contains("secret"), "{problem}");
}

#[test]
fn a_simulation_holds_its_made_up_results_to_no_condition() {
    let mut project = play(
        "tasks: [{shell: a, register: r, until: r.stdout == 'up', failed_when: true}, {pause: {minutes: 5}}]",
    );
    project.options.simulated = true;
    let run = project.alone().run();
    assert_eq!((run.ran().as_str(), run.outcome().as_str(), run.now.0), ("h1: a", "ready: h1=ready", 0));
}

#[test]
fn a_plan_holds_no_secret_of_a_host_that_takes_no_part() {
    let mut project = play("tasks: [{shell: 'echo {{ password }}'}]")
        .inventory("h1 password=swordfish\nh2 password=hunter2");
    project.selection.limit = Some("h1".to_owned());
    let body = drover_store::codec::encode_plan(&project.compile().unwrap()).unwrap();
    let stored = String::from_utf8(drover_store::codec::decompress(&body).unwrap()).unwrap();
    // This rig also puts the inventory's file into the plan.
    assert_eq!(["swordfish", "hunter2"].map(|secret| stored.matches(secret).count()), [2, 1]);
}

#[test]
fn only_a_task_whose_failure_can_be_rescued_is_captured_for_the_rescue() {
    let run =
        play("tasks: [{shell: a}, {block: [{shell: b}], rescue: [{debug: {var: ansible_failed_result}}]}]");
    let run = run.alone().run();
    assert_eq!(
        Vec::from_iter(run.attempts().iter().map(|attempt| attempt.3["capture"] == true)),
        [false, true]
    );
}
