//! Tables as public sources publish them. In the texts, `|` is a line end.

use tilewright_io::{ReadOptions, read_from, write_csv};

fn cleaned(text: &str, is_series: bool) -> Result<String, String> {
    let (text, mut clean) = (text.replace('|', "\n"), Vec::new());
    let array = read_from(text.as_bytes(), "table", &ReadOptions::new().empty_is_nan(is_series));
    write_csv(&mut clean, &array.map_err(|error| error.to_string())?).unwrap();
    Ok(String::from_utf8(clean).unwrap().trim_end().replace('\n', "|"))
}

#[test]
fn they_are_read() {
    let cases = [
        ("q,v|2024Q1,1.5|2024Q2,2.5", "v|1.5|2.5"),
        ("Land,2000,2001|North,10.5,20.5|South,30.5,40.5", "'2000,'2001|10.5,20.5|30.5,40.5"),
        ("Land;2020;2010|North;10;20|South;30;40", "'2020,'2010|10,20|30,40"),
        ("2021,2022,2023|1.5,2.5,3.5|4.5,5.5,6.5", "'2021,'2022,'2023|1.5,2.5,3.5|4.5,5.5,6.5"),
        ("Date,101,205|2020-01-01,1,2|2020-01-02,3,4", "'101,'205|1,2|3,4"),
        ("2000,5|2001,7", "2000,5|2001,7"),
        ("2000,2001|2001,2002", "2000,2001|2001,2002"),
        ("v;w|1;1|#NV;2|3;3", "v,w|1.0,1.0|nan,2.0|3.0,3.0"),
        ("v|1|#WERT!|####|Err:502|3|4|5", "v|1.0|nan|nan|nan|3.0|4.0|5.0"),
        ("#,name,v|1,a,5|2,b,7", "'#,v|1,5|2,7"),
        ("# x,y|1,5|2,7", "x,y|1,5|2,7"),
        ("% of total,n|1.5,5|2.5,7", "'% of total,n|1.5,5.0|2.5,7.0"),
        ("tag,v|a,1|#b,2|c,3", "v|1|2|3"),
        ("DATE,RATE|2010-01-01,.|2010-01-04,3.5", "RATE|nan|3.5"),
        ("DATE,RATE|2010-01-01,ND|2010-01-04,3.5", "RATE|nan|3.5"),
        ("2010-01-01,ND|2010-01-04,3.5", "nan|3.5"),
        ("v|n.a.|n.a.|1|2", "v|nan|nan|1.0|2.0"),
        ("v|missing|missing|1|2|3", "v|nan|nan|1.0|2.0|3.0"),
        ("v|.|..|1|?|***|-", "v|nan|nan|1.0|nan|nan|nan"),
        ("date,v,note|2020-01-01,1,start|2020-01-02,2,|2020-01-03,3,", "v|1|2|3"),
        ("date,v,note|2020-01-01,1,start|2020-01-02,2|2020-01-03,3", "v|1|2|3"),
        ("date,v,note|2020-01-01,1|2020-01-02,2|2020-01-03,3,end", "v|1|2|3"),
        ("v,note|1,start|2,|3,", "v|1|2|3"),
        ("d;v;|1/1/12;35;|2/1/12;83", "v|35|83"),
        ("d;v|1/1/12;35|2/1/12;83;|3/1/12;7", "v|35|83|7"),
        ("Price,Close,Open|Ticker,XYZ,XYZ|Date,,|2001-01-02,1.5,2.5", "Close,Open|1.5,2.5"),
        ("d,p,n|,$,-|2024-01-01,1,5|2024-01-02,2,7", "p,n|1,5|2,7"),
        ("t,v|s,kg|1,2|3,4", "t,v|1,2|3,4"),
        ("Station,123|Date,Temp|2020-01-01,1.5|2020-01-02,2.5", "Temp|1.5|2.5"),
        (
            "Anomalies, 1850 to 2023|Units: C|Missing: -999|Year,Value|1850,-0.5|1851,0.25",
            "Year,Value|1850.0,-0.5|1851.0,0.25",
        ),
        (
            "\"Source\",\"WDI\",||\"Updated\",\"2024-06-28\",||\"Name\",\"Code\",\"1960\",\"1961\",|\"Aruba\",\"ABW\",\"1.5\",\"\",|\"Chad\",\"TCD\",\"2.5\",\"3\",",
            "'1960,'1961|1.5,nan|2.5,3.0",
        ),
        ("a b|--- ---|1 2|3 4", "a,b|1,2|3,4"),
        ("d,v|x,1|y,2||Source: a survey of 2024", "v|1|2"),
        ("d,p|5/22/20, $318.89", "p|318.89"),
        ("d,p|\"10/26/24\",\"66,843.3\"", "p|66843.3"),
        ("d,p|a,\"$1,234\"|b,($5.50)|c,-$2", "p|1234.0|-5.5|-2.0"),
        ("d;p|a;1.234,5 €|b;1 234,5|c;2.000", "p|1234.5|1234.5|2000.0"),
        ("n\tv|a\t1,234|b\t1,234,567", "v|1234|1234567"),
        ("ip,v|192.168.100.200,1.5|10.0.0.1,2|10.0.0.2,3", "v|1.5|2.0|3.0"),
        ("n,v|\"a|b\",1|c,2", "v|1|2"),
        ("18.0   8\t\"chevelle malibu\"|15.0   8\t\"skylark 320\"", "18.0,8.0|15.0,8.0"),
    ];
    let wrong = cases
        .iter()
        .map(|(text, clean)| (text, cleaned(text, true), clean))
        .filter(|(_, found, clean)| found.as_deref() != Ok(**clean));
    assert_eq!(wrong.map(|case| format!("{case:?}")).collect::<Vec<_>>(), [""; 0]);
}

#[test]
fn they_are_refused_with_the_cause() {
    let cases = [
        ("0,1,2|3,6.5,1.5|7,8.5,2.5", true, "--header"),
        ("Land,2020|North,10.5|South,20.5", true, "--header"),
        ("Land,v|North,unknown|South,3|East,4", true, "--header"),
        ("1,234.50|2,345.60", true, "thousands"),
        ("d,p|5/22/20,1,234.50|5/23/20,2,345.60", true, "thousands"),
        ("d,p|a,\"1,234\"|b,\"2,345\"", true, "--decimal"),
        ("1.0,2.0|,|3.0,4.0", false, "row 2, column 1: the cell is empty"),
        ("n,v|\"abc,1|d,2|\"efg,3|h,4", true, "row 2: a quote"),
        ("n,v|\"abc,1|d,2|efg\",3|h,4", true, "row 2: a stray quote"),
        ("a,b|1,2|a,b|3,4", true, "row 3 repeats the header"),
        ("a,b|1,2|#3,4|5,6", true, "row 3, column 1"),
        ("a,5|b,6,7|c,8,9", true, "row 1, column 3"),
        ("a,b|1,2|and more|3,4", true, "row 3 is text"),
        ("a,b|9007199254740993,0.5", true, "would round"),
        ("18446744073709551617", true, "would round"),
    ];
    let wrong = cases.iter().map(|&(text, is_series, cause)| (text, cleaned(text, is_series), cause));
    let wrong = wrong.filter(|(_, found, cause)| !found.as_ref().is_err_and(|message| message.contains(cause)));
    assert_eq!(wrong.map(|case| format!("{case:?}")).collect::<Vec<_>>(), [""; 0]);
}

#[test]
fn the_whole_file_decides_what_a_column_holds() {
    let late_note = "d,v,note|".to_owned() + &"2020-01-01,1,|".repeat(500) + "2020-01-02,2,end";
    assert!(cleaned(&late_note, false).unwrap().ends_with("|1|2"));
    let late_start = "d,v|".to_owned() + &"2020-01-01,.|".repeat(500) + "2020-01-02,2";
    assert_eq!(cleaned(&late_start, true).unwrap(), format!("v|{}2.0", "nan|".repeat(500)));
    let late_mark = "1.234;1|".repeat(500) + "2,5;1";
    assert!(cleaned(&late_mark, false).unwrap().starts_with("1234.0,1.0|"));
}
