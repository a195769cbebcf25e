# shellcheck shell=sh disable=SC2154

# make_folder PATH MODE: the mode goes to the folders that it makes, and to no others.
make_folder() {
    [ ! -d "$1" ] || return 0
    find_parent "$1"
    make_folder "$parent" "$2"
    complaint=$(mkdir -m "$2" "$1" 2>&1) || [ -d "$1" ] || fail "cannot create the folder $1: ${complaint##*: }"
}

# place SOURCE PATH MODE FOLDER_MODE OWNER GROUP OVERWRITE PARENTS
place() {
    case $2 in */) fail "cannot write $2: the path names a folder" ;; esac
    [ ! -d "$2" ] || fail "cannot write $2: it is a folder"
    if [ "$7" = false ] && { [ -e "$2" ] || [ -L "$2" ]; }; then return; fi
    find_parent "$2"
    home=$parent
    [ "$8" = false ] || make_folder "$home" "$4"
    [ -d "$home" ] || fail "cannot write $2: the folder $home does not exist"
    begin_draft "$1" "$home" "$2"
    [ -z "$5" ] || try "cannot give $2 to the user $5" chown -- "$5" "$draft"
    [ -z "$6" ] || try "cannot give $2 to the group $6" chgrp -- "$6" "$draft"
    try "cannot set the mode of $2" chmod "$3" "$draft"
    try "cannot write $2" mv -f "$draft" "$2"
    rm -f "$1"
}
