# Stands in for `vivado -mode batch -source FILE`: records each command in calls.txt and answers plausibly.
# The variables SETUP_SLACK, HOLD_SLACK, CONSTRAINED_HZ, PROGRESS, BOARD_PARTS and BROKEN choose the outcome,
# and RAMB36, RAMB18 and DSP48 what synthesis made.

if {[lrange $argv 0 2] ne {-mode batch -source}} { error "unexpected arguments: $argv" }
set script [file normalize [lindex $argv 3]]
set calls [open [file join [file dirname $script] calls.txt] w]
fconfigure $calls -buffering line

proc setting {name default} {
    if {[info exists ::env($name)]} { return $::env($name) }
    return $default
}

proc stand_in {name {body {}}} {
    proc $name args [string cat "record $name \$args\n" $body]
}

proc record {name arguments} {
    puts $::calls [join [list $name {*}$arguments] \t]
    if {$name eq [setting BROKEN ""]} {
        puts "ERROR: \[Stand-in 1-1\] $name went wrong"
        exit 1
    }
}

proc leave {path} {
    file mkdir [file dirname $path]
    close [open $path w]
}

foreach name {
    create_project update_compile_order apply_bd_automation connect_bd_net connect_bd_intf_net
    assign_bd_address validate_bd_design save_bd_design make_wrapper wait_on_run open_run close_design
    current_project current_fileset current_design
} { stand_in $name }

foreach name {
    get_bd_cells get_bd_pins get_bd_intf_pins get_bd_addr_spaces get_bd_addr_segs get_files get_runs
    create_bd_cell
} { stand_in $name {lindex $args end} }

foreach name {report_timing_summary report_utilization report_power} {
    stand_in $name {close [open [lindex $args end] w]}
}

stand_in add_files {
    set path [lindex $args end]
    if {![file exists $path]} { error "no file $path" }
    if {[file extension $path] eq ".xdc"} { source $path }
}
stand_in get_cells {
    regexp {REF_NAME =~ (\w+)} [lindex $args end] -> kind
    lrepeat [setting $kind [dict get {RAMB36 10 RAMB18 256 DSP48 130 LUT 9} $kind]] cell
}
stand_in create_bd_design {set ::block_design [lindex $args end]}
stand_in get_board_parts {setting BOARD_PARTS [lindex $args end]}
stand_in set_property {
    if {[string match *FREQMHZ [lindex $args 0]]} { set ::asked_hz [expr {[lindex $args 1] * 1e6}] }
}
stand_in launch_runs {
    leave project/spikeloom.gen/sources_1/bd/$::block_design/hw_handoff/$::block_design.hwh
    leave project/spikeloom.runs/impl_1/${::block_design}_wrapper.bit
}
stand_in get_property {
    switch [lindex $args 0] {
        STATS.WNS { setting SETUP_SLACK 0.4 }
        STATS.WHS { setting HOLD_SLACK 0.02 }
        CONFIG.FREQ_HZ { setting CONSTRAINED_HZ $::asked_hz }
        PROGRESS { setting PROGRESS 100% }
        STATUS { return "place_design ERROR" }
        default { error "no property $args" }
    }
}

source $script
