# Builds spikeloom.bit and spikeloom.hwh in this folder:
#     vivado -mode batch -source build.tcl

cd [file dirname [file normalize [info script]]]
source settings.tcl
set design spikeloom_system
file delete spikeloom.bit spikeloom.hwh failure.txt

proc fail {message} {
    set failure [open failure.txt w]
    puts $failure $message
    close $failure
    puts "ERROR: $message"
    exit 1
}

proc add_ip {ip name {settings {}}} {
    set cell [create_bd_cell -type ip -vlnv xilinx.com:ip:$ip $name]
    configure $name $settings
    return $cell
}

proc configure {name settings} {
    dict for {key value} $settings { set_property CONFIG.$key $value [get_bd_cells $name] }
}

proc fan_out {source args} {
    foreach pin $args { connect_bd_net [get_bd_pins $source] [get_bd_pins $pin] }
}

# An interconnect converts between the processor's AXI, which is AXI3 on a Zynq-7000, and the overlay's.
proc bridge {name master slave clock} {
    add_ip axi_interconnect:2.1 $name {NUM_SI 1 NUM_MI 1}
    connect_bd_intf_net [get_bd_intf_pins $master] [get_bd_intf_pins $name/S00_AXI]
    connect_bd_intf_net [get_bd_intf_pins $name/M00_AXI] [get_bd_intf_pins $slave]
    fan_out $clock $name/ACLK $name/S00_ACLK $name/M00_ACLK
    fan_out reset/peripheral_aresetn $name/ARESETN $name/S00_ARESETN $name/M00_ARESETN
}

proc map_memory {segment offset range} {
    assign_bd_address -offset $offset -range $range -target_address_space \
        [get_bd_addr_spaces spikeloom_0/m_axi] [get_bd_addr_segs ps/$segment]
}

proc run_to_end {name args} {
    launch_runs $name {*}$args -jobs 2
    wait_on_run $name
    if {[get_property PROGRESS [get_runs $name]] ne "100%"} {
        fail "Vivado stopped at: [get_property STATUS [get_runs $name]]. The logs are under project/spikeloom.runs."
    }
    open_run $name
    file mkdir reports
    report_utilization -hierarchical -file reports/utilization.txt
}

proc count_cells {kind} {
    return [llength [get_cells -quiet -hierarchical -filter "REF_NAME =~ $kind* && NAME =~ *spikeloom_0*"]]
}

create_project -force -part $part spikeloom project
if {$board_part ne ""} {
    set found [get_board_parts -quiet -latest_file_version $board_part]
    if {[llength $found] == 0} {
        fail "Vivado has no board files for $board_part. Add the board's device family in Vivado's installer."
    }
    set_property board_part [lindex $found 0] [current_project]
}
add_files -norecurse spikeloom.v
add_files -norecurse -fileset constrs_1 spikeloom.xdc
update_compile_order -fileset sources_1
create_bd_design $design

# The board's boot image sets up the processing system. Here only its ports and its clock matter.
if {$family eq "zynq"} {
    set ps [add_ip processing_system7:5.5 ps]
    apply_bd_automation -rule xilinx.com:bd_rule:processing_system7 \
        -config {make_external "FIXED_IO, DDR" Master "Disable" Slave "Disable"} $ps
    configure ps [list PCW_USE_M_AXI_GP0 1 PCW_USE_S_AXI_HP0 1 PCW_S_AXI_HP0_DATA_WIDTH 64 \
        PCW_FPGA0_PERIPHERAL_FREQMHZ $clock_mhz]
    lassign {ps/FCLK_CLK0 ps/FCLK_RESET0_N ps/M_AXI_GP0 ps/S_AXI_HP0} clock reset_n register_port memory_port
    fan_out $clock ps/M_AXI_GP0_ACLK ps/S_AXI_HP0_ACLK
    set low_memory {S_AXI_HP0/HP0_DDR_LOWOCM 0x0 0x20000000}
} else {
    set ps [add_ip zynq_ultra_ps_e ps]
    apply_bd_automation -rule xilinx.com:bd_rule:zynq_ultra_ps_e -config {apply_board_preset "1"} $ps
    configure ps [list PSU__USE__M_AXI_GP0 1 PSU__USE__M_AXI_GP1 0 PSU__USE__M_AXI_GP2 0 \
        PSU__USE__S_AXI_GP2 1 PSU__CRL_APB__PL0_REF_CTRL__FREQMHZ $clock_mhz]
    lassign {ps/pl_clk0 ps/pl_resetn0 ps/M_AXI_HPM0_FPD ps/S_AXI_HP0_FPD} clock reset_n register_port memory_port
    fan_out $clock ps/maxihpm0_fpd_aclk ps/saxihp0_fpd_aclk
    set low_memory {SAXIGP2/HP0_DDR_LOW 0x0 0x80000000}
}

create_bd_cell -type module -reference spikeloom spikeloom_0
add_ip proc_sys_reset:5.0 reset
fan_out $clock spikeloom_0/aclk reset/slowest_sync_clk
fan_out $reset_n reset/ext_reset_in
fan_out reset/peripheral_aresetn spikeloom_0/aresetn
bridge to_registers $register_port spikeloom_0/s_axi $clock
bridge to_memory spikeloom_0/m_axi $memory_port $clock

assign_bd_address -offset $base_address -range $window_bytes -target_address_space \
    [get_bd_addr_spaces ps/Data] [get_bd_addr_segs spikeloom_0/s_axi/*]
map_memory {*}$low_memory
if {$high_memory_bytes} { map_memory SAXIGP2/HP0_DDR_HIGH 0x800000000 $high_memory_bytes }
validate_bd_design
save_bd_design
set constrained_mhz [expr {[get_property CONFIG.FREQ_HZ [get_bd_pins $clock]] / 1e6}]

make_wrapper -files [get_files $design.bd] -top -import
set_property top ${design}_wrapper [current_fileset]
update_compile_order -fileset sources_1

# A wrong kind of RAM gives wrong results with timing met, so the counts are checked before placing.
run_to_end synth_1
set halves [expr {2 * [count_cells RAMB36] + [count_cells RAMB18]}]
set dsps [count_cells DSP48]
puts "The overlay has [expr {$halves / 2.0}] block RAMs, $dsps DSPs and [count_cells LUT] LUTs of logic."
if {$halves != $ram_halves} {
    set cause [expr {$halves > $ram_halves ? "a register file in block RAM, which would corrupt results"
                                           : "rows, the program or the planes in LUTs"}]
    fail "Synthesis made [expr {$halves / 2.0}] block RAMs, not [expr {$ram_halves / 2}]. It may have put\
        $cause. A slower clock will not help: see reports/utilization.txt, and try the image's Vivado version."
}
if {$dsps < $least_dsps || $dsps > $most_dsps} {
    fail "Synthesis made $dsps DSPs, not $least_dsps to $most_dsps, so a lane is not one DSP.\
        See reports/utilization.txt, and try the image's Vivado version."
}
close_design

set run [get_runs impl_1]
set_property STEPS.PHYS_OPT_DESIGN.IS_ENABLED true $run
run_to_end impl_1 -to_step write_bitstream
report_timing_summary -file reports/timing.txt
report_power -file reports/power.txt

# Vivado times the nearest clock that its model of the PLL can make, which may be slower than the board's.
set setup_slack [get_property STATS.WNS $run]
set fastest_mhz [expr {1000.0 / (1000.0 / $constrained_mhz - $setup_slack)}]
if {$setup_slack < 0 || $fastest_mhz < 0.9999 * $clock_mhz} {
    set retry [expr {int(0.97 * min($fastest_mhz, $clock_mhz))}]
    fail [format "Timing failed: the slack is %s ns at %.1f MHz. Build again with --clock-mhz %d" \
        $setup_slack $constrained_mhz $retry]
}
if {[get_property STATS.WHS $run] < 0} {
    fail "Timing failed on hold, which a slower clock does not mend. See reports/timing.txt."
}

file copy project/spikeloom.gen/sources_1/bd/$design/hw_handoff/$design.hwh spikeloom.hwh
file copy project/spikeloom.runs/impl_1/${design}_wrapper.bit spikeloom.bit
puts "Built spikeloom.bit for $clock_mhz MHz, with $setup_slack ns of slack."
