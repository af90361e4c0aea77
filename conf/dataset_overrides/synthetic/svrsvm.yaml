# @package method
C: 5 # Li & Sminchisescu 2010, section 5.1
