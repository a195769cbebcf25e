# shellcheck shell=sh disable=SC2154

[ "$arg_data" != crash ] || fail boom
text ping "${arg_data-pong}"
