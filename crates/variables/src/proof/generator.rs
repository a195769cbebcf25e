//! Random expressions and templates, which take values of every type through every filter, test, method and operator.

use drover_jinja::builtin::Builtin;
use drover_jinja::{Form, filters, methods, predicates};
use fastrand::Rng;

pub(super) const VARIABLES: &str = r#"
nothing: null
word: Web-01.example.com
accents: Éa ñü ß
lines: "one\n\n  two \nthree\n"
path: /etc/app/site.conf.d/
digits: "042"
big: 9007199254740993
day: 2024-02-29
encoded: aMOpbGxv
document: '{"b": [1, 2.50, null], "a": "x"}'
numbers: [3, 1, 2.5, 1, -4]
words: [b, A, a, "", c d]
mixed: [1, "1", true, null, [2, [3]], {k: v}]
pairs: [[a, 1], [b, 2]]
users: [{name: bob, age: 30, keys2: [x, y]}, {name: Al, age: 4, keys2: []}, {name: bob, age: 7, keys2: [z]}]
entries: [{key: a, value: 1}, {key: b, value: [2]}]
settings: {b: 1, a: {c: [1, 2], d: "yes"}, e: null}
others: {a: {c: [2, 3]}, f: "x: y"}
ports: {80: http, 443: https}
outcome: {changed: true, failed: false, rc: 0}
derived: "{{ numbers | length }}"
around: "a {{ word }}"
broken: {fine: 1, bad: "{{ missing }}"}
raw: !unsafe "{{ word }}"
"#;

const TEXTS: &[&str] = &[
    "word",
    "accents",
    "lines",
    "path",
    "digits",
    "encoded",
    "document",
    "around",
    "raw",
    "''",
    "'a'",
    "'a,b , c'",
    "'1.5'",
    "'-3'",
    "'yes'",
    "'False'",
    "'1.10.2'",
    "'1.9'",
    "'0x1F'",
    "' x '",
    "\"it's\"",
    "'<a & b>'",
    "'%s=%d'",
    "'{}-{}'",
    "'a: [1, b]'",
    "'[1]'",
    "'1e3'",
    "'null'",
    "'.'",
    "'ABC'",
];
const NUMBERS: &[&str] = &[
    "0", "1", "2", "3", "7", "-1", "-5", "16", "0.0", "1.0", "2.5", "-0.5", "0.1", "1e20", "big", "derived",
    "true", "false",
];
const LISTS: &[&str] = &[
    "numbers",
    "words",
    "mixed",
    "pairs",
    "users",
    "entries",
    "[]",
    "[1, 2]",
    "['a', 'b']",
    "(1, 'a')",
    "range(3)",
];
const MAPPINGS: &[&str] = &["settings", "others", "ports", "outcome", "broken", "{}", "{'a': 1}", "users[0]"];
const ODDITIES: &[&str] = &[
    "missing",
    "nothing",
    "none",
    "omit",
    "day",
    "settings.absent",
    "[missing]",
    "{'a': missing}",
    "[omit]",
    "(1 if false)",
];
const PATTERNS: &[&str] = &[
    "'a'",
    "'^o'",
    "'e$'",
    "'(\\w+)\\.(\\w+)'",
    "'[a-e]+'",
    "'\\d*'",
    "'(?i)web'",
    "'(?P<n>.)-'",
    "'^(.*)$'",
    "'x|'",
    "'\\s+'",
    "'.*?'",
    "'(a)|(e)'",
];
const ATTRIBUTES: &[&str] = &["'name'", "'age'", "'keys2'", "'key'", "'absent'", "0", "'keys2.0'"];
const OPERATORS: &[&str] = &[
    "+", "-", "*", "/", "//", "%", "**", "~", "==", "!=", "<", "<=", ">", ">=", "in", "not in", "and", "or",
];
/// Python leaves the order of a set open.
const OF_SETS: [&str; 4] = ["union", "intersect", "difference", "symmetric_difference"];
/// Each `@` is an expression.
const TEMPLATES: &[&str] = &[
    "a {{ @ }} b",
    "{{ @ }}{{ @ }}",
    "{{ @ }}\n",
    " {{ @ }}",
    "{% if @ %}{{ @ }}{% else %}no{% endif %}",
    "{% if @ %}\n  x\n{% endif %}\n",
    "{% for x in @ %}{{ loop.index }}:{{ x }}{{ ',' if not loop.last }}{% else %}none{% endfor %}",
    "{% for x, y in @ if y %}\n{{ x }}\n{% endfor %}",
    "{% set x = @ %}{{ x }}",
    "{% set x %}{{ @ }}{% endset %}{{ x }}",
    "{% set n = namespace(v=@) %}{% for x in [1, 2] %}{% set n.v = n.v ~ x %}{% endfor %}{{ n.v }}",
    "{% macro m(a, b=2) -%} {{ a }}/{{ b }} {%- endmacro %}{{ m(@) }}",
    "{% filter upper %}x{{ @ }}{% endfilter %}",
    "{# note #}{% raw %}{{ x }}{% endraw %} {{- @ }}",
    "[{{ @ }}]",
];

/// The names of all filters, methods and tests.
pub(super) fn builtins() -> impl Iterator<Item = &'static str> {
    let filters = filters::ALL.into_iter().flatten().chain(methods::METHODS).map(|builtin| builtin.names[0]);
    filters.chain(predicates::TESTS.iter().map(|test| test.names[0]))
}

pub(super) struct Generator {
    chance: Rng,
}

impl Generator {
    pub(super) fn new(seed: u64) -> Self {
        Self { chance: Rng::with_seed(seed) }
    }

    pub(super) fn case(&mut self) -> (Form, String) {
        let depth = self.pick(&[1, 1, 2, 2, 3]);
        match self.chance.u8(..10) {
            0 => (Form::Expression, self.expression(depth)),
            1 | 2 => {
                let mut pieces = self.pick(TEMPLATES).split('@');
                let first = pieces.next().unwrap_or_default().to_owned();
                (Form::Inline, pieces.fold(first, |text, piece| text + &self.expression(depth - 1) + piece))
            }
            _ => (Form::Inline, format!("{{{{ {} }}}}", self.expression(depth))),
        }
    }

    fn pick<T: Copy>(&mut self, all: &[T]) -> T {
        all[self.chance.usize(..all.len())]
    }

    fn atom(&mut self) -> &'static str {
        let kind = self.pick(&[TEXTS, TEXTS, NUMBERS, LISTS, LISTS, MAPPINGS, ODDITIES]);
        self.pick(kind)
    }

    fn expression(&mut self, depth: u8) -> String {
        let Some(depth) = depth.checked_sub(1) else { return format!("({})", self.atom()) };
        let subject = self.expression(depth);
        let whole = match self.chance.u8(..20) {
            0..=14 => {
                let number = self.chance.usize(..builtins().count());
                self.apply(number, &subject)
            }
            15..=17 => format!("{subject} {} {}", self.pick(OPERATORS), self.expression(depth)),
            _ => {
                let shape = self.pick(&[
                    "not @",
                    "-@",
                    "@[#]",
                    "@[1:]",
                    "@[::-1]",
                    "@[#:#]",
                    "@.a",
                    "@.0",
                    "@ if # else #",
                    "[@, #]",
                    "{#: @}",
                    "dict(@)",
                ]);
                shape
                    .split('#')
                    .map(str::to_owned)
                    .reduce(|text, piece| text + self.atom() + &piece)
                    .unwrap_or_default()
                    .replace('@', &subject)
            }
        };
        format!("({whole})")
    }

    /// The simplest use of one of the [`builtins`].
    pub(super) fn aimed_case(&mut self, builtin: usize) -> (Form, String) {
        let subject = self.expression(0);
        // Before 2.19 a tuple, and text that looks like a value, are left to ansible-core.
        let shape = self.pick(&["{{ @ }}", "is {{ @ }}", "{{ (@) | list }}"]);
        (Form::Inline, shape.replace('@', &self.apply(builtin, &subject)))
    }

    fn apply(&mut self, builtin: usize, subject: &str) -> String {
        let filters = Vec::from_iter(filters::ALL.into_iter().flatten());
        if let Some(filter) = filters.get(builtin) {
            let order = " | map('string') | sort(case_sensitive=true)";
            let order = if OF_SETS.contains(&filter.names[0]) { order } else { "" };
            format!("{subject} | {}{order}", self.call(filter))
        } else if let Some(method) = methods::METHODS.get(builtin - filters.len()) {
            format!("{subject}.{}", self.call(method))
        } else {
            format!(
                "{subject} is {}",
                self.call(&predicates::TESTS[builtin - filters.len() - methods::METHODS.len()])
            )
        }
    }

    fn call<T>(&mut self, builtin: &Builtin<T>) -> String {
        let (name, mut arguments, mut is_named) = (builtin.names[0], Vec::new(), false);
        for &parameter in builtin.parameters {
            match parameter {
                "*" if !is_named => arguments.extend(self.further_arguments(name)),
                "*" | "**" => {}
                _ if self.chance.u8(..4) == 0 || !arguments.is_empty() && self.chance.bool() => {
                    is_named = true
                }
                _ if is_named => arguments.push(format!("{parameter}={}", self.argument(parameter))),
                _ => arguments.push(self.argument(parameter).to_owned()),
            }
            is_named |= parameter == "*";
        }
        let names = Vec::from_iter(builtin.names.iter().filter(|name| name.starts_with(char::is_alphabetic)));
        format!("{}({})", self.pick(&names), arguments.join(", "))
    }

    fn further_arguments(&mut self, name: &str) -> Vec<String> {
        let test = self.pick(&[
            "'defined'",
            "'eq', 1",
            "'ne', 'bob'",
            "'match', 'b'",
            "'in', [1, 'a']",
            "'gt', 5",
            "'string'",
            "'none'",
        ]);
        match name {
            "map" if self.chance.bool() => {
                vec![format!("attribute={}{}", self.pick(ATTRIBUTES), self.pick(&["", ", default=0"]))]
            }
            "map" => vec![
                self.pick(&[
                    "'upper'",
                    "'int'",
                    "'string'",
                    "'first'",
                    "'default', 1",
                    "'join', '-'",
                    "'bool'",
                ])
                .to_owned(),
            ],
            "select" | "reject" => Vec::from_iter(self.chance.bool().then(|| test.to_owned())),
            "selectattr" | "rejectattr" => [self.pick(ATTRIBUTES), test][..self.chance.usize(1..=2)]
                .iter()
                .map(|&it| it.to_owned())
                .collect(),
            "regex_search" => {
                Vec::from_iter(self.chance.bool().then(|| self.pick(&["'\\1'", "'\\g<n>'"]).to_owned()))
            }
            "combine" => vec![self.pick(MAPPINGS).to_owned()],
            "format" | "zip" | "product" => {
                (0..self.chance.u8(..3)).map(|_| self.atom().to_owned()).collect()
            }
            _ => Vec::new(),
        }
    }

    /// Mostly one of the kind that the parameter is for.
    fn argument(&mut self, parameter: &str) -> &'static str {
        let fitting: &[&str] = match parameter {
            _ if self.chance.u8(..8) == 0 => return self.atom(),
            "pattern" | "regex" => PATTERNS,
            "replacement" => &["''", "'-'", "'<\\1>'", "'\\g<0>\\g<0>'"],
            "attribute" | "subelements" => ATTRIBUTES,
            "operator" => &["'<'", "'ge'", "'=='", "'!='"],
            "version" => &["'1.9'", "'1.10.2'", "2", "'1.a'"],
            "hashtype" => &["'md5'", "'sha256'", "'sha512'"],
            "method" => &["'common'", "'ceil'", "'floor'"],
            "by" => &["'key'", "'value'"],
            "style" => &["'plain'", "'c'", "'cblock'", "'xml'"],
            "list_merge" => &["'keep'", "'append'", "'prepend'", "'append_rp'", "'prepend_rp'"],
            "base" => &["2", "8", "10", "16"],
            "container" => MAPPINGS,
            "iterable" | "seq" => LISTS,
            "count" | "width" | "indent" | "length" | "leeway" | "levels" | "linecount" | "maxsplit"
            | "num" | "precision" => &["0", "1", "2", "4", "9"],
            "blank" | "boolean" | "case_sensitive" | "convert_bool" | "ensure_ascii" | "first"
            | "ignorecase" | "killwords" | "multiline" | "recursive" | "reverse" | "skip_missing"
            | "skip_nulls" | "sort_keys" => &["true", "false"],
            "chars" | "d" | "decoration" | "end" | "key_name" | "new" | "old" | "prefix" | "sep" | "sub"
            | "suffix" | "value_name" => &["'a'", "'.'", "', '", "''", "'e'", "'/'"],
            _ => return self.atom(),
        };
        self.pick(fitting)
    }
}
