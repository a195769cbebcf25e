//! What is kept from one run or template for the next never changes a result.

use drover_testkit::{Ansible, Scratch};

use crate::{DROVER, expect, under_both, write_play};

const COLLECTION: &str = "collections/ansible_collections/acme/shop";

fn module(import: &str, own: &str) -> String {
    format!(
        "#!/usr/bin/python\nfrom ansible.module_utils.basic import AnsibleModule\nfrom {import} import WORD\n\
         AnsibleModule({{}}).exit_json(word='{own} ' + WORD)\n"
    )
}

#[test]
fn a_module_is_built_anew_once_any_of_its_sources_has_changed_with_each_ansible_core() {
    Ansible::each(|ansible| {
        let home = Scratch::new();
        write_play(
            &home,
            "    - {own: {}, register: one}\n    - {acme.shop.sold: {}, register: two}
    - assert: {that: \"one.word ~ ' ' ~ two.word == words\"}",
        );
        let write = |place: usize, word: &str| match place {
            0 => home.write("library/own.py", module("ansible.module_utils.words", word)),
            1 => home.write("module_utils/words.py", format!("WORD = '{word}'")),
            2 => home
                .write(format!("{COLLECTION}/plugins/modules/sold.py"), module("..module_utils.words", word)),
            _ => {
                home.write(format!("{COLLECTION}/plugins/module_utils/words.py"), format!("WORD = '{word}'"))
            }
        };
        let run = |words: [&str; 4]| {
            let mut command = home.command(DROVER);
            ansible.lend(&mut command).args(["run", "play.yml", "-i", "h1,", "-c", "local", "-e"]);
            expect(0, command.arg(format!("{{words: {}}}", words.join(" "))));
            let kept = std::fs::read_dir(home.join(".cache/drover/modules")).unwrap().flatten();
            kept.filter(|file| file.path().extension().is_some_and(|it| it == "built")).count()
        };
        let mut words = ["old"; 4];
        (0..4).for_each(|place| _ = write(place, "old"));
        assert_eq!([run(words), run(words)], [2, 2]);
        for place in 0..4 {
            words[place] = "new";
            write(place, "new");
            run(words);
        }
    });
}

#[test]
fn a_template_that_is_used_again_draws_its_random_numbers_again() {
    let play = "
- hosts: localhost
  gather_facts: false
  tasks:
  - set_fact: {drawn: \"{{ drawn | default([]) + [lookup('template', 'number.j2')] }}\"}
    loop: [1, 2, 3]
  - assert: {that: drawn | unique | length == 3}";
    let number = ("templates/number.j2", "{{ 1000000000000 | random }}");
    under_both(Ansible::MIDDLE, 0, &[("inventory.ini", ""), ("play.yml", play), number], &[]);
}
