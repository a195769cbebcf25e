title: page
