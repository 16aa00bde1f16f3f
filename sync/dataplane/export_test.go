package dataplane

// The tests are in a package of their own, because the harness imports this one.

const ListPeriod = listPeriod
